// Tables, their pages, and their filters.

import { h, submitting } from "../dom.js";
import { changed, go, here } from "../place.js";
import { empty, field, TAGS, tabs } from "./basics.js";
import { readTags, shortId } from "./format.js";

export const TAG_FILTER = ["Tags", TAGS];
const FIELD_OF = { tag: "tags", by_tag: "group_by" };

/**
 * `cells` maps each heading to a function of the item. A heading that ends in # is for numbers, and one
 * that begins with ~ is only for screen readers. `id` names the field that tells the items apart.
 */
export function table(items, id, cells, whenEmpty = null) {
  const kinds = Object.entries(cells).map(([heading, cell]) => {
    return { name: heading.replace(/^~|#$/g, ""), isSeen: !heading.startsWith("~"), class: heading.endsWith("#") && "figure", cell };
  });
  const head = (kind) => h("th", { class: kind.class }, h("span", { class: !kind.isSeen && "unseen" }, kind.name));
  const row = (item) => h("tr", { "data-key": item[id] },
    kinds.map((kind) => h("td", { class: kind.class, "data-label": kind.isSeen && kind.name }, kind.cell(item))));
  const whole = h("table", h("thead", h("tr", kinds.map(head))), h("tbody", items.map(row)));
  return [h("div.scroller", whole), !items.length && whenEmpty];
}

export function pager(page, param = "cursor", [first, next] = ["Newest", "Older"]) {
  const isPaged = Boolean(here().params[param]);
  return (isPaged || page.next) && h("div.pager",
    isPaged && h("a.button", { href: changed({ [param]: null }) }, first),
    page.next && h("a.button", { href: changed({ [param]: page.next }) }, next));
}

/** The page that `read` gives. If a filter is refused, it is an empty page with the `problem`. */
export async function filtered(read) {
  try {
    return await read();
  } catch (error) {
    if (!["invalid", "too_large"].includes(error.code)) throw error;
    return { items: [], problem: error };
  }
}

/** `inputs` maps each parameter to its label, and to the properties of its input. */
export function filters(inputs, { problem = null } = {}) {
  const apply = (values) => {
    const trimmed = Object.entries(values).map(([name, value]) => [name, value.trim()]);
    go(changed({ ...Object.fromEntries(trimmed), cursor: null }));
  };
  const fields = Object.entries(inputs).map(([name, [label, props]]) => {
    const isRefused = problem?.field?.split(/[.[]/)[0] === (FIELD_OF[name] ?? name);
    return field(label, h("input", { name, value: here().params[name] ?? "", "aria-invalid": isRefused && "true", ...props }));
  });
  return [
    h("form.filters", { role: "search", "data-key": "filters", onsubmit: submitting(apply) }, fields, h("button", "Filter")),
    problem && h("p.notice.bad", { role: "alert" }, problem.message),
  ];
}

/** Shows a filter that is set in the URL, as a link that removes it. */
export function filterChip(param, label) {
  const id = here().params[param];
  const target = changed({ [param]: null, cursor: null });
  return id && h("a.chip.filter", { href: target, title: "Drop this filter" }, `${label} ${shortId(id)} ×`);
}

export function statusTabs(first, statuses) {
  const titles = statuses.map((status) => [status, status[0].toUpperCase() + status.slice(1)]);
  return tabs("status", { "": first, ...Object.fromEntries(titles) }, { cursor: null });
}

/** The fields that most lists take. */
export function listing({ status, cursor, tag }) {
  return { status: status?.toLowerCase(), cursor, tags: readTags(tag), newest_first: true, limit: 50 };
}

export function nothing(page, noun, advice) {
  if (page.problem) return null;
  if (Object.keys(here().params).length) return empty(`No ${noun} match`, "Try fewer filters.");
  return empty(`No ${noun} yet`, advice);
}

export const madeWith = (how) => ["Make one with ", h("code", how), "."];
