// A page of a tree's nodes, as a conversation and as an outline.

import { h } from "../dom.js";
import { changed, href } from "../place.js";
import { badge, empty } from "./basics.js";
import { brief, counted, cut, shortId } from "./format.js";

const DRAWN_LEVELS = 14;
const MESSAGE_CHARS = 4000;
const PLACEHOLDER_OR_CODE = /```[^]*?```|`[^`]*`|\{\{\s*_t:([\w-]{43})\s*\}\}/g;
const KINDS = {
  functioncall: "call", toolresult: "result", structured: "data", tooldefinition: "tool",
};

export const kindOf = (node) => (node.content.type === "message" ? node.role : KINDS[node.content.type] ?? node.content.type);

function summary({ content: { type, data }, content_blob }) {
  if (content_blob) return h("span.quiet", "Too large to show here");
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

/** The properties that let a click select a node, and that mark it if it is in the selected context. */
function selectable({ node }, { selected, context }) {
  const isSelected = node.id === selected;
  return {
    href: changed({ node: isSelected ? null : node.id }),
    "data-row": true,
    "aria-current": isSelected && "true",
    class: context && (context.has(node.id) ? "in-context" : "outside"),
  };
}

/** Fills in each `{{_t:<id>}}` outside code whose node is on the page. */
function filledIn(text, contents) {
  return text.replace(PLACEHOLDER_OR_CODE, (whole, id) => {
    return contents.get(id) === undefined ? whole : brief(contents.get(id), MESSAGE_CHARS);
  });
}

/** `isHidden` says which tools a chat leaves out. `streamed` has the text of running calls. */
export function conversation(views, marks, isHidden, streamed) {
  const hidden = new Set();
  const contents = new Map(views.map(({ node }) => [node.id, node.content_blob ? undefined : node.content.data]));
  const lines = inReadingOrder(views, []).flatMap((view) => {
    const { node } = view;
    const { type, data } = node.content;
    if (type === "functioncall" && isHidden(data?.name)) {
      hidden.add(node.id);
      const text = view.state === "running" && streamed.get(node.id)?.text;
      return text ? [h("li.said.assistant", h("div.bubble.prose.typing", text))] : [];
    }
    if (node.role === "system" && node.label?.includes("note")) return []; // It is meant for the model.
    if (type === "return" || (hidden.has(node.parentID) && ["toolresult", "structured"].includes(type))) return [];
    const props = selectable(view, marks);
    if (type !== "message" || node.content_blob) {
      const line = h("a.node", props, h("span.kind", { class: type }, kindOf(node)), h("span.text", summary(node)), stateOf(view));
      return [h("li.work", line)];
    }
    const speaker = h("span.speaker", node.role === "user" ? (node.authorId ?? "user") : node.role);
    const text = filledIn(cut(data, MESSAGE_CHARS), contents);
    const notice = node.label?.includes("cut") && h("span.quiet", "Cut short: the model reached its limit of tokens.");
    return [h("li.said", { class: node.role }, speaker, h("a.bubble.prose", props, text), notice)];
  });
  return lines.length ? h("ol.conversation", lines) : empty("Nothing has been said", "The tree view shows every node.");
}

/** Orders nodes for reading: a call, then the chains under it, then the rest of its own chain. */
function inReadingOrder(views, folded) {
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

export function outline(views, marks, foldParam) {
  const folded = foldParam?.split(",") ?? [];
  const top = Math.min(...views.map((view) => view.depth));
  const lines = inReadingOrder(views, folded).map((view) => {
    const { node, depth } = view;
    const [id, level] = [shortId(node.id), Math.min(depth - top, DRAWN_LEVELS)];
    const isFolded = folded.includes(id);
    const fold = (isFolded ? folded.filter((one) => one !== id) : [...folded, id]).join(",");
    const toggle = { href: changed({ fold }), "aria-label": isFolded ? "Unfold" : "Fold" };
    return h("li", { class: view.opens, style: `--level:${level}` },
      view.hasChildren ? h("a.twist", toggle, isFolded ? "▸" : "▾") : h("span.twist"),
      h("a.node", selectable(view, marks),
        depth > level && h("span.quiet", { title: "Its depth" }, `↳${depth}`),
        view.opens === "fork" && h("span.chip", "fork"),
        h("span.kind", { class: node.content.type }, kindOf(node)),
        h("span.text", summary(node)),
        stateOf(view)),
      view.job_id && h("a.aside", { href: href("jobs", view.job_id) }, "job"));
  });
  return h("ol.outline", lines);
}
