// What the conversation and the outline of a tree share.

import { h } from "../dom.js";
import { changed } from "../place.js";
import { badge } from "./basics.js";
import { brief, counted, shortId } from "./format.js";

const KINDS = {
  functioncall: "call", toolresult: "result", structured: "data", tooldefinition: "tool",
};

export const kindOf = (node) => (node.content.type === "message" ? node.role : KINDS[node.content.type] ?? node.content.type);

function summary({ content: { type, data }, content_blob }) {
  if (content_blob) return h("span.quiet", "A large value");
  if (type === "functioncall") {
    const given = Object.keys(data.arguments ?? {}).length ? brief(data.arguments, 200) : "";
    return [h("strong", data.name), h("span.quiet", ` ${given}`)];
  }
  if (type === "tooldefinition") return data.name;
  if (type === "files") return counted(data.length, "file");
  return brief((type === "error" && data?.message) || (data ?? ""), 300);
}

function stateOf({ state, outcome }) {
  if (["error", "cancelled", "skipped"].includes(outcome)) return badge(outcome);
  return state && badge(state === "ended" ? "waiting" : state);
}

/** A node on one line. */
export function gist(view) {
  return [h("span.kind", { class: view.node.content.type }, kindOf(view.node)), h("span.text", summary(view.node)), stateOf(view)];
}

/** The properties that mark a node if it is selected, or is in the selected context. */
export function marked({ node }, { selected, context }) {
  return { "aria-current": node.id === selected && "true", class: context && (context.has(node.id) ? "in-context" : "outside") };
}

/** The properties of a link that selects a node, or drops the selection. */
export function selecting({ node }, { selected }) {
  return { href: changed({ node: node.id === selected ? null : node.id }), "data-row": true };
}

/** Orders nodes for reading: a call, then the chains under it, then the rest of its own chain. */
export function inReadingOrder(views, folded = []) {
  const ids = new Set(views.map(({ node }) => node.id));
  const placeOf = ({ node }) => {
    if (ids.has(node.priorID)) return `after ${node.priorID}`;
    return ids.has(node.parentID) ? `under ${node.parentID}` : "top";
  };
  const groups = Map.groupBy(views, placeOf);
  const walk = (place) => (groups.get(place) ?? []).flatMap((view, index) => {
    const { id } = view.node;
    const opens = index > 0 && (place.startsWith("after") ? "fork" : "chain");
    const inner = folded.includes(shortId(id)) ? [] : walk(`under ${id}`);
    return [{ ...view, opens, hasChildren: groups.has(`under ${id}`) }, ...inner, ...walk(`after ${id}`)];
  });
  return walk("top");
}
