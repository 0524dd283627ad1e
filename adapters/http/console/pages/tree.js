import { command, orNull, query } from "../api.js";
import { h, submitting } from "../dom.js";
import { attempt, pauseOrResume, sending } from "../parts/actions.js";
import { answerForms } from "../parts/answer.js";
import { badge, card, columns, facts, heading, idLink, pager, statusOf, tabs, tags } from "../parts/basics.js";
import { brief, counted, moment, number, shortId } from "../parts/format.js";
import { conversation, kindOf, outline } from "../parts/nodes.js";
import { rewind } from "../parts/rewind.js";
import { fileButton, value } from "../parts/values.js";
import { usageCard } from "../parts/work.js";
import { changed, href, position, refresh } from "../place.js";

const NODES = 200;
const CONTEXT_NODES = 1000;
const ASKING_CALLS = 5;
const streamed = new Map();

async function followText(tree_id, signal) {
  streamed.clear();
  for (let cursor = 0; ; ) {
    const pieces = await query("tree.stream", { tree_id, cursor }, signal);
    for (const { node_id, attempt, text } of pieces.items) {
      const before = streamed.get(node_id);
      streamed.set(node_id, { attempt, text: (before?.attempt === attempt ? before.text : "") + text });
    }
    cursor = pieces.cursor;
    if (pieces.items.length) refresh();
  }
}

/** The messages that were sent while the tree was busy, and are not nodes yet. */
async function queuedMessages(tree_id) {
  const type = ["tree.turn_queued", "tree.turn_started", "tree.turn_ended"];
  const { items } = await query("audit.log", { tree_id, nested: false, type, newest_first: true, limit: NODES });
  const latest = new Map(items.toReversed().map((event) => [event.body?.turn, event]));
  const queued = [...latest.values()].filter((event) => event.type === type[0]);
  const line = ({ body }) => h("li", badge("queued"), h("span.clipped", brief(body?.content?.data ?? "A long message")));
  return queued.length > 0 && h("ol.rows.queued", queued.map(line));
}

async function filesOf(node, tree_id) {
  if (node.content.type !== "files") return null;
  const { owner } = await query("tree.info", { tree_id });
  const files = await Promise.all(node.content.data.map((file_id) => query("file.get", { file_id, owner }).catch(orNull)));
  return files.filter(Boolean).map(fileButton);
}

/** The selected node's card, and the ids of its context. */
async function inspect(tree_id, params, at) {
  const { node: node_id, strategy, audience } = params;
  const asked = { tree_id, node_id, strategy, audience, position: at, limit: CONTEXT_NODES };
  let page = await query("tree.context", asked).catch(orNull);
  if (!page) return {};
  const ids = page.items.map((one) => one.id);
  while (page.next) {
    page = await query("tree.context", { ...asked, cursor: page.next });
    ids.push(...page.items.map((one) => one.id));
  }
  const [node] = (await query("tree.get", { tree_id, node_ids: [node_id] })).items;
  const [appended] = (await query("audit.why", { id: tree_id, node_id, limit: 1 })).items;
  const size = `${ids.length === CONTEXT_NODES ? "the last " : ""}${counted(ids.length, "node")}`;
  const why = href("history", null, { tree_id, event: appended.position });
  const panel = card("Node", [
    facts({
      Kind: kindOf(node),
      Id: h("code", node.id),
      Author: node.authorId,
      Readers: node.acl?.join(", "),
      Appended: [moment(appended.at), " · ", h("a", { href: why }, "why?")],
      Context: h("mark", size),
    }),
    h("div.toolbar.bare",
      tabs("strategy", { lineage: "Lineage", flattened: "Flattened" }),
      tabs("audience", { "": "All", llm: "For the model" })),
    await filesOf(node, tree_id),
    value({ content: node.content.data, content_blob: node.content_blob }, "content"),
  ], h("a", { href: changed({ node: null }) }, "Close"));
  return { panel, context: new Set(ids) };
}

function sayForm(tree_id) {
  const say = ({ text }, form) => attempt(async () => {
    form.reset();
    await command("tree.say", { tree_id, text, on_busy: "talk" }).catch((error) => {
      form.elements.text.value = text;
      throw error;
    });
  });
  const input = { name: "text", "aria-label": "Message", placeholder: "Say something…", autocomplete: "off" };
  return h("form.say", { onsubmit: submitting(say) }, h("input", { ...input, required: true }), h("button.primary", "Send"));
}

function actions({ tree_id, status, paused }) {
  const warning = "Each call that has not ended gets an error node, and queued messages are dropped.";
  return [
    (status === "busy" || paused) && pauseOrResume("tree", paused, { tree_id }),
    status === "busy" && sending("Cancel work", "tree.cancel", { tree_id }, "Cancelled.", { warning }),
  ];
}

function details(tree) {
  return facts({
    Id: h("code", tree.tree_id),
    Nodes: number(tree.size),
    "Entry node": tree.entry_node,
    Owner: tree.owner,
    "Started by": idLink("jobs", tree.parent_job_id),
    Created: moment(tree.created_at),
    Tags: tags(tree.tags, "trees"),
  });
}

/** For a view of the past: a call that was open then shows its state at that time. */
function asThen(view, openCalls) {
  const state = openCalls[view.node.id];
  if (!state) return view;
  return { ...view, state: state === "started" ? "active" : state, outcome: null };
}

/** The jobs that may have an open question. A running or queued job can have one too. */
async function jobsThatMayAsk(views) {
  const latest = (...states) => views.filter((view) => states.includes(view.state)).slice(-ASKING_CALLS);
  const chosen = new Set([...latest("suspended"), ...latest("running", "queued")]);
  // Keep the tree's order, so that a form does not move when its job's status changes.
  const calls = views.filter((view) => chosen.has(view) && view.job_id);
  const jobs = await Promise.all(calls.map(({ job_id }) => query("job.get", { job_id }).catch(orNull)));
  return jobs.filter(Boolean);
}

export async function treePage({ id: tree_id, params, me }) {
  const at = position(params.at);
  const isNow = at === undefined;
  const [{ tree, open_calls }, page, tools, slider, usage, { panel, context }] = await Promise.all([
    isNow ? query("tree.info", { tree_id }).then((tree) => ({ tree })) : query("audit.show", { id: tree_id, position: at }),
    query("tree.view", { tree_id, newest_first: true, limit: NODES, position: at, cursor: params.cursor }),
    query("tool.list", { limit: 1000 }),
    rewind({ tree_id }, at),
    isNow && usageCard({ tree_id }),
    params.node ? inspect(tree_id, params, at) : {},
  ]);
  const views = page.items.toReversed().map((view) => asThen(view, open_calls ?? {}));
  const asking = isNow ? await jobsThatMayAsk(views) : [];

  const hidden = tools.items.filter((tool) => tool.render_options.hideChat).map((tool) => tool.name);
  const isHidden = (name) => name === tree.entry_node || hidden.includes(name);
  const mayAct = isNow && me.mayChange(tree);
  const names = { chat: "Conversation", tree: "Tree" };
  const usual = tree.entry_node ? "chat" : "tree";
  const marks = { selected: params.node, context };
  const nodes = (params.view ?? usual) === "chat"
    ? conversation(views, marks, isHidden, streamed)
    : outline(views, marks, params.fold);
  const isPaged = page.next || params.cursor;
  const share = `${views.length} of ${counted(tree.size, "node")}${isPaged ? "" : " are yours to read"}`;
  const hint = views.length < tree.size ? share : "Select a node to see its context";
  const main = h("section.card", { "aria-label": "Nodes" },
    h("div.toolbar", tabs("view", names, {}, usual), h("span.quiet", hint)),
    pager(page, "cursor", ["Latest", "Earlier"]),
    h("div.nodes", nodes),
    isNow && tree.status === "busy" && (await queuedMessages(tree_id)),
    mayAct && tree.entry_node && sayForm(tree_id));
  const title = tree.key ?? `Tree ${shortId(tree_id)}`;
  return {
    title,
    watch: isNow && { tree_id },
    beside: tree.status === "busy" && ((signal) => followText(tree_id, signal)),
    onOpen: () => document.querySelector(".nodes [aria-current]")?.scrollIntoView({ block: "nearest" }),
    body: [
      heading({ within: "Trees", title, status: statusOf(tree), actions: mayAct && actions(tree) }),
      slider,
      columns(main, [answerForms(asking, me), panel, usage, card("Details", details(tree))]),
    ],
  };
}
