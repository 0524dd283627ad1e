import { query, Refusal } from "../api.js";
import { h, one } from "../dom.js";
import { asking, pauseOrResume } from "../parts/actions.js";
import { card, columns, facts, heading, idLink, statusOf, tabs, tags } from "../parts/basics.js";
import { conversation, messageBox } from "../parts/chat.js";
import { counted, number, quoted, treeName } from "../parts/format.js";
import { inspect } from "../parts/inspector.js";
import { pager } from "../parts/lists.js";
import { outline } from "../parts/outline.js";
import { questionForms, readQuestions } from "../parts/questions.js";
import { rewind } from "../parts/rewind.js";
import { moment } from "../parts/times.js";
import { queuedMessages, readDelays, readTurns } from "../parts/turns.js";
import { usageCard } from "../parts/work.js";
import { href, position, refresh } from "../place.js";
import { replayButton } from "./replay.js";

const NODES = 200;
const EVENTS_OF_A_COMMAND = 100;
const streamed = new Map();

async function followText(tree_id, signal) {
  streamed.clear();
  signal.addEventListener("abort", () => streamed.clear());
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

function steering(tree) {
  const { tree_id, status, paused } = tree;
  const cancel = async (_, send) => {
    const { cancelled_count } = await send("tree.cancel", { tree_id });
    return cancelled_count ? `Cancelled ${counted(cancelled_count, "call")}.` : "Nothing was cancelled: its calls had already ended.";
  };
  const warning = () => h("p", "Each call that has not ended gets an error node, and queued messages are dropped.");
  return [
    (status === "busy" || paused) && pauseOrResume("tree", paused, { tree_id }),
    status === "busy" && asking("Cancel work", `Cancel the work of ${quoted(treeName(tree))}?`, warning, cancel),
  ];
}

function details(tree) {
  return facts({
    Id: h("code", tree.tree_id),
    Nodes: number(tree.size),
    "Entry node": tree.entry_node,
    Owner: tree.owner,
    "Started by": idLink("jobs", tree.parent_job_id),
    "Replay of": idLink("trees", tree.replay_of),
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

async function chat(tree, views, marks, isLatest) {
  const before = isLatest ? undefined : (views.at(-1)?.position ?? 0) + EVENTS_OF_A_COMMAND;
  const [tools, { queued, authors }, delays] = await Promise.all([
    query("tool.list", { limit: 1000 }),
    readTurns(tree.tree_id, before),
    isLatest ? readDelays(views) : new Map(),
  ]);
  const hidden = tools.items.filter((tool) => tool.render_options.hideChat).map((tool) => tool.name);
  const isHidden = (name) => name === tree.entry_node || hidden.includes(name);
  return { nodes: conversation(views, marks, { isHidden, streamed, delays, authors }), queued: isLatest ? queued : [] };
}

export async function treePage({ id: tree_id, params, me }) {
  const at = position(params.at);
  const isNow = at === undefined;
  const [{ tree, open_calls = null }, page, slider, usage, questions] = await Promise.all([
    isNow ? query("tree.info", { tree_id }).then((info) => ({ tree: info })) : query("audit.show", { id: tree_id, position: at }),
    query("tree.view", { tree_id, newest_first: true, limit: NODES, position: at, cursor: params.cursor }),
    rewind({ tree_id }, at),
    isNow && usageCard({ tree_id }),
    isNow && readQuestions({ tree_id }, params),
  ]);
  if (!tree) throw new Refusal({ code: "not_found", message: "That is not the id of a tree." });
  const views = page.items.toReversed().map((view) => asThen(view, open_calls ?? {}));
  const { panel = null, context = null } = params.node ? await inspect(tree, views, params, at) : {};
  const usual = tree.entry_node ? "chat" : "tree";
  const marks = { selected: params.node, context };
  const { nodes, queued } = (params.view ?? usual) === "chat"
    ? await chat(tree, views, marks, isNow && !params.cursor)
    : { nodes: outline(views, marks, params.fold), queued: [] };

  const mayAct = isNow && me.mayChange(tree);
  const isPaged = page.next || params.cursor;
  const share = `${views.length} of ${counted(tree.size, "node")}${isPaged ? "" : " are yours to read"}`;
  const main = h("section.card", { "aria-label": "Nodes" },
    h("div.toolbar", tabs("view", { chat: "Conversation", tree: "Tree" }, {}, usual), views.length < tree.size && h("span.quiet", share)),
    pager(page, "cursor", ["Latest", "Earlier"]),
    h("div.nodes", { tabindex: 0, "data-key": "nodes" }, h("div", nodes)),
    queuedMessages(queued),
    questions && questionForms(questions),
    mayAct && tree.entry_node && !(tree.replay_of && tree.status === "busy") && messageBox(tree_id));
  const actions = [
    tree.replay_of && h("a.button", { href: href("replays", tree_id) }, "Beside its original"),
    isNow && tree.entry_node && tree.turns > 0 && tree.status === "idle" && replayButton(tree),
    mayAct && steering(tree),
  ];
  const title = treeName(tree);
  return {
    title,
    watch: isNow && { tree_id },
    beside: tree.status === "busy" && ((signal) => followText(tree_id, signal)),
    onOpen: () => one(".nodes [aria-current]")?.scrollIntoView({ block: "nearest" }),
    body: [
      heading({ within: "Trees", title, status: statusOf(tree), actions }),
      slider,
      columns(main, [panel, usage, card("Details", details(tree))]),
    ],
  };
}
