// The card of a tree's selected node: its content, its context, and the request that a model was sent.

import { orNull, parse, query, readParts } from "../api.js";
import { h } from "../dom.js";
import { changed, href } from "../place.js";
import { card, facts, tabs } from "./basics.js";
import { counted } from "./format.js";
import { kindOf } from "./nodes.js";
import { moment } from "./times.js";
import { download, fileButton, long, pretty, value } from "./values.js";

const CONTEXT_NODES = 1000;

async function readContext(asked) {
  let page = await query("tree.context", asked);
  const nodes = page.items;
  while (page.next) {
    page = await query("tree.context", { ...asked, cursor: page.next });
    nodes.push(...page.items);
  }
  return nodes;
}

async function filesOf(node, owner) {
  if (node.content.type !== "files" || node.content_blob) return null;
  const files = await Promise.all(node.content.data.map((file_id) => query("file.get", { file_id, owner }).catch(orNull)));
  return files.filter(Boolean).map(fileButton);
}

/** The last request of the node's own job, or else of the job whose end has appended the node. */
async function recordedRequest(view, cause) {
  const appender = cause?.stream.startsWith("job/") && cause.stream.slice("job/".length);
  for (const job_id of [view?.job_id, appender].filter(Boolean)) {
    const bytes = await readParts("audit.request", { sent_by: job_id }).catch(orNull);
    if (bytes) return { job_id, bytes, text: await bytes.text() };
  }
  return null;
}

function readable(text) {
  try {
    return pretty(parse(text));
  } catch {
    return text;
  }
}

const isInRequest = ({ content: { type, data }, content_blob }) => {
  return !["return", "tooldefinition"].includes(type) && (type !== "message" || content_blob || data.trim());
};

/**
 * The nodes from which the built-in agent has written a request, selected as it selects them.
 * Of any other request, and of one for a summary, it is not known.
 */
async function nodesSent({ tree_id, tool_settings }, { job_id, text }) {
  const [[spawned], steps] = await Promise.all([
    query("audit.log", { job_id, nested: false, limit: 1 }).then((page) => page.items),
    query("job.steps", { job_id }),
  ]);
  const { handler, origin } = spawned.body;
  if (handler !== "tool:chatCompletion" || /summary/.test(steps.items.at(-1)?.key)) return null;
  const node_id = origin.split("/")[2];
  const [call] = (await query("tree.get", { tree_id, node_ids: [node_id] })).items;
  const settings = { ...tool_settings.chatCompletion, ...call?.content.data?.arguments };
  const nodes = await readContext({
    tree_id, node_id, seen_by: node_id, position: spawned.position, subtask_results: "terminal-nested", audience: "llm",
    strategy: settings.context_strategy, limit: Math.min(settings.context_size ?? Infinity, CONTEXT_NODES),
  });
  const isSummary = (node) => node.label?.includes("summary");
  const request = readable(text);
  const summary = nodes.findLast((node) => isSummary(node) && request.includes(JSON.stringify(node.content.data ?? "").slice(1, -1)));
  const covered = nodes.findIndex((node) => summary?.label.includes(`until:${node.id}`));
  return nodes.filter((node, index) => (isSummary(node) ? node === summary : index > covered && isInRequest(node)));
}

function requestView(request) {
  if (!request) return h("p.padded.quiet", "No request to a model is recorded for this node. Select a model's call, or what it wrote.");
  return h("div.request", { "data-key": request.job_id },
    h("h3", "The recorded request"), long(readable(request.text)), download("Download its exact bytes", "request.json", () => request.bytes));
}

/** The selected node's card, and the ids to highlight. `views` are the nodes on the page. */
export async function inspect(tree, views, params, at) {
  const [{ tree_id }, node_id, shows] = [tree, params.node, params.context ?? "lineage"];
  const found = await query("tree.get", { tree_id, node_ids: [node_id] }).catch((error) => (error.code === "invalid" ? null : orNull(error)));
  const node = found?.items[0];
  const [appended, cause] = node ? (await query("audit.why", { id: tree_id, node_id, limit: 2 })).items : [];
  if (!node || appended.position > at) return {};
  const isForModel = shows === "model";
  const request = isForModel && (await recordedRequest(views.find((view) => view.node.id === node_id), cause));
  const nodes = isForModel
    ? request && (await nodesSent(tree, request))
    : await readContext({ tree_id, node_id, strategy: shows === "flattened" ? shows : "lineage", position: at, limit: CONTEXT_NODES });
  const size = nodes && `${nodes.length === CONTEXT_NODES ? "the last " : ""}${counted(nodes.length, "node")}`;
  const why = href("history", null, { tree_id, event: appended.position });
  const panel = card("Node", [
    facts({
      Kind: kindOf(node),
      Id: h("code", node.id),
      Author: node.authorId,
      Readers: node.acl?.join(", "),
      Appended: [moment(appended.at), " · ", h("a", { href: why }, "why?")],
      [isForModel ? "Sent" : "Context"]: size && h("mark", size),
    }),
    h("div.toolbar.bare", tabs("context", { lineage: "Lineage", flattened: "Flattened", model: "For the model" })),
    isForModel ? requestView(request) : [await filesOf(node, tree.owner), value({ content: node.content.data, content_blob: node.content_blob }, "content")],
  ], h("a", { href: changed({ node: null }) }, "Close"));
  return { panel, context: nodes ? new Set(nodes.map((one) => one.id)) : null };
}
