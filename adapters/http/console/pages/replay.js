// Starting a replay of a conversation, and showing it beside its original.

import { invalid, orNull, query } from "../api.js";
import { h } from "../dom.js";
import { asking } from "../parts/actions.js";
import { badge, card, empty, field, heading, input } from "../parts/basics.js";
import { messageText } from "../parts/chat.js";
import { costOf, counted, number, quoted, readJson, tokensOf, treeName } from "../parts/format.js";
import { pager, table } from "../parts/lists.js";
import { duration } from "../parts/times.js";
import { value } from "../parts/values.js";
import { goingOn, href, hrefOfStream } from "../place.js";

export function replayButton(tree) {
  const start = async ({ model, settings: typed, live_tools }, send) => {
    const settings = typed.trim() ? readJson("settings", typed) : {};
    if (settings?.constructor !== Object) throw invalid("settings", 'Write the settings as an object, such as {"temperature": 0}.');
    const tools = live_tools?.split(",").map((name) => name.trim()).filter(Boolean);
    const go = goingOn();
    const { tree_id, turns } = await send("tree.replay", { tree_id: tree.tree_id, settings: { ...settings, ...(model && { model }) }, live_tools: tools });
    go(href("replays", tree_id));
    return `Started a replay of ${counted(turns, "turn")}.`;
  };
  const content = () => [
    h("p", "The model is asked again, which costs tokens. Tools give their recorded results, and do not run."),
    input("Another model (optional)", "model"),
    field("Other settings of the entry node, as JSON (optional)", h("textarea", { name: "settings", rows: 3 })),
    input("Tools that may run for real, with commas (optional)", "live_tools"),
  ];
  return asking("Replay", `Replay ${quoted(treeName(tree))}?`, content, start, { isDanger: false });
}

async function nodeAt(tree_id, node_id) {
  return node_id && (await query("tree.get", { tree_id, node_ids: [node_id] }).catch(orNull))?.items[0];
}

function content(node) {
  if (!node) return h("p.quiet", "Nothing that you may read");
  const { content: { type, data }, content_blob } = node;
  return type === "message" ? messageText(node) : value({ content: data, content_blob }, "content");
}

async function call(title, place) {
  if (!place) return h("p.quiet", `${title}: no call`);
  const link = h("a", { href: hrefOfStream(`node/${place.tree_id}/${place.node_id}`) }, title);
  return [h("p", link), content(await nodeAt(place.tree_id, place.node_id))];
}

async function side(name, tree_id, { answer_id, differing_call, seconds }, sameCalls) {
  const [answer, differing] = await Promise.all([nodeAt(tree_id, answer_id), !sameCalls && call("Where they first differ", differing_call)]);
  return h("div.side", h("h3", name, h("span.quiet", ` · ${duration(1000 * seconds)}`)), differing, h("div.bubble", content(answer)));
}

async function said(tree_id, turn) {
  const { node_ids = [] } = (await query("tree.turn", { tree_id, turn, timeout_s: 0 }).catch(orNull)) ?? {};
  const { items } = node_ids.length ? await query("tree.get", { tree_id, node_ids }) : { items: [] };
  return items.filter((node) => node.content.type === "message").map((node) => h("div.said.user", h("div.bubble", messageText(node))));
}

async function turnCard({ tree_id, replay_of }, { turn, same_calls, original, replay }) {
  const [question, ...sides] = await Promise.all([
    said(tree_id, turn), side("Original", replay_of, original, same_calls), side("Replay", tree_id, replay, same_calls),
  ]);
  const verdict = h("span", "Its tool calls are ", badge(same_calls ? "same" : "different"));
  return card(`Turn ${turn}`, [h("div.padded", question), h("div.sides", sides)], verdict);
}

export async function replayPage({ id: tree_id, params }) {
  const info = await query("replay.get", { tree_id, timeout_s: 0 });
  const trees = [{ name: "Original", id: info.replay_of }, { name: "Replay", id: tree_id }];
  const [page, original, diverged, ...usages] = await Promise.all([
    query("replay.turns", { tree_id, cursor: params.cursor, limit: 10 }),
    query("tree.info", { tree_id: info.replay_of }).catch(orNull),
    info.diverged_at && call("The call that has no recorded result", info.diverged_at),
    ...trees.map(async (tree) => ({ ...tree, ...(await query("usage.get", { tree_id: tree.id })) })),
  ]);
  const totals = table(usages, "id", {
    Tree: ({ id, name }) => h("a", { href: href("trees", id) }, name),
    "Model calls#": (usage) => number(usage.calls),
    "Tokens#": (usage) => number(tokensOf(usage)),
    "Cost#": costOf,
  });
  const about = [
    `It says ${counted(info.turns, "turn")} again.`,
    info.open_turns && `It leaves out ${counted(info.open_turns, "turn")} that had not ended.`,
    info.hidden_nodes && `It leaves out ${counted(info.hidden_nodes, "node")} that an acl hides.`,
    info.live_tools.length && `These tools run for real: ${info.live_tools.join(", ")}.`,
  ];
  const title = `Replay of ${treeName(original ?? { tree_id: info.replay_of })}`;
  return {
    title,
    watch: { tree_id },
    redrawMs: info.status === "running" && 2000,
    body: [
      heading({ within: "Trees", title, status: badge(info.status), about: about.filter(Boolean).join(" ") }),
      card("Usage of the whole trees", totals),
      diverged && card("Where it stopped", h("div.side.padded", diverged)),
      h("div.stack", { "data-key": "turns" }, await Promise.all(page.items.map((turn) => turnCard(info, turn)))),
      !page.items.length && h("div.card", empty("No turn has ended")),
      pager(page, "cursor", ["First turns", "Later turns"]),
    ],
  };
}
