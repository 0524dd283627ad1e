// The pieces that pages are made of.

import { h, submitting } from "../dom.js";
import { changed, go, here, href } from "../place.js";
import { shortId, words, writeTag } from "./format.js";

const TONES = {
  good: "succeeded completed finished sent certified answered joined signalled elapsed intact",
  bad: "failed error rejected join_failed timed_out lost",
  busy: "running active busy rebuilding",
  waiting: "suspended blocked waiting pending awaiting_tool retrying paused open overdue",
  ready: "queued scheduled triggerable",
};
const TONE_OF = new Map(
  Object.entries(TONES).flatMap(([tone, all]) => all.split(" ").map((one) => [one, tone])));

export const toneOf = (status) => TONE_OF.get(status) ?? "idle";
export const badge = (status) => h("span.badge", { class: toneOf(status) }, words(status));
export const statusOf = (thing) => [badge(thing.status ?? thing.state), thing.paused && badge("paused"), thing.overdue && badge("overdue")];
export const idLink = (section, id) => id && h("a.id", { href: href(section, id) }, shortId(id));
export const field = (label, input) => h("label.field", h("span", label), input);

/** The main link of a row. The keys j and k move between these. */
export function rowLink(target, text, detail) {
  return h("div.lead", h("a", { href: target, "data-row": true }, text), detail && h("span.quiet", detail));
}

export function heading({ within, title, status, about, actions }) {
  const crumb = within && h("a.crumb", { href: href(within.toLowerCase()) }, within);
  return h("header.heading",
    h("div.titles", crumb, h("div.line", h("h1", title), status), about && h("p.quiet", about)),
    h("div.actions", actions));
}

export function card(title, body, aside) {
  return h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), body);
}

export const columns = (main, side) => h("div.columns", h("div.stack", main), h("div.stack", side));

export function empty(title, ...advice) {
  return h("div.empty", h("strong", title), advice.map((line) => h("p.quiet", line)));
}

/** `cells` maps each heading to a function of the item. A heading that ends in # is for numbers. */
export function table(items, cells, whenEmpty) {
  if (!items.length) return whenEmpty;
  const kinds = Object.entries(cells).map(([name, cell]) => {
    return { name: name.replace(/#$/, ""), cell, props: { class: name.endsWith("#") && "figure" } };
  });
  const row = (item) => h("tr", kinds.map(({ cell, props }) => h("td", props, cell(item))));
  return h("div.scroller", h("table",
    h("thead", h("tr", kinds.map(({ name, props }) => h("th", props, name)))),
    h("tbody", items.map(row))));
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h("dl.facts", known.map(([name, value]) => [h("dt", name), h("dd", value)]));
}

export function tags(map, section) {
  const chip = (pair) => h("a.chip", { href: href(section, null, { tag: writeTag(pair) }) }, pair.join("="));
  const pairs = Object.entries(map ?? {});
  return pairs.length ? pairs.map(chip) : null;
}

/** Links that set one URL parameter. `usual` is the option that applies when it is absent. */
export function tabs(param, options, alsoChanges = {}, usual = Object.keys(options)[0]) {
  const links = Object.entries(options).map(([value, label]) => {
    const isCurrent = (here().params[param] ?? usual) === value;
    const target = changed({ [param]: value === usual ? null : value, ...alsoChanges });
    return h("a", { href: target, "aria-current": isCurrent && "true" }, label);
  });
  return h("div.tabs", links);
}

export function pager(page, param = "cursor", [first, next] = ["Newest", "Older"]) {
  const isPaged = Boolean(here().params[param]);
  return (isPaged || page.next) && h("footer.pager",
    isPaged && h("a.button", { href: changed({ [param]: null }) }, first),
    page.next && h("a.button", { href: changed({ [param]: page.next }) }, next));
}

/** `inputs` maps each parameter to its label, and to the properties of its input. */
export function filters(inputs) {
  const apply = (values) => go(changed({ ...values, cursor: null }));
  const fields = Object.entries(inputs).map(([name, [label, props]]) => {
    return field(label, h("input", { name, value: here().params[name] ?? "", ...props }));
  });
  return h("form.filters", { role: "search", onsubmit: submitting(apply) }, fields, h("button", "Filter"));
}

/** Shows a filter that is set in the URL, as a link that removes it. */
export function filterChip(param, label) {
  const id = here().params[param];
  const target = changed({ [param]: null, cursor: null });
  return id && h("a.chip.filter", { href: target, title: "Drop this filter" }, `${label} ${shortId(id)} ×`);
}
