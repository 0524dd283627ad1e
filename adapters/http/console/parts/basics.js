// The pieces that pages are made of.

import { h } from "../dom.js";
import { changed, here, href } from "../place.js";
import { shortId, words, writeTag } from "./format.js";

const TONES = {
  good: "succeeded completed finished sent certified answered joined signalled elapsed intact same",
  bad: "failed error rejected join_failed timed_out lost diverged",
  busy: "running active busy rebuilding deleting scrubbing",
  waiting: "suspended blocked waiting pending awaiting_tool retrying paused open overdue different",
  ready: "queued scheduled triggerable",
};
const TONE_OF = new Map(
  Object.entries(TONES).flatMap(([tone, all]) => all.split(" ").map((one) => [one, tone])));

export const toneOf = (status) => TONE_OF.get(status) ?? "idle";
export const badge = (status) => h("span.badge", { class: toneOf(status) }, words(status));
export const statusOf = (thing) => [badge(thing.status ?? thing.state), thing.paused && badge("paused"), thing.overdue && badge("overdue")];
export const idLink = (section, id) => id && h("a.id", { href: href(section, id) }, shortId(id));
export const field = (label, control) => h("label.field", h("span", label), control);
export const input = (label, name, props = {}) => field(label, h("input", { name, autocomplete: "off", ...props }));
export const TAGS = { placeholder: "name=value" };

/** `options` maps each value to its label. */
export function choice(label, name, options, value = null) {
  return field(label, h("select", { name, value }, Object.entries(options).map(([one, text]) => h("option", { value: one }, text))));
}

/** The main link of a row. The keys j and k move between these. */
export function rowLink(target, text, detail = null) {
  return h("div.lead", h("a", { href: target, "data-row": true }, text), detail && h("span.quiet", detail));
}

export function heading({ within = null, title, status = null, about = null, actions = null }) {
  const crumb = within && h("a.crumb", { href: href(within.toLowerCase()) }, within);
  return h("header.heading",
    h("div.titles", crumb, h("div.line", h("h1", title), status), about && h("p.quiet", about)),
    h("div.actions", actions));
}

export function card(title, body, aside = null) {
  return h("section.card", { "aria-label": title, "data-key": title }, h("header", h("h2", title), aside), body);
}

export const columns = (main, side) => h("div.columns", { "data-key": "columns" }, h("div.stack", main), h("div.stack", side));

export function empty(title, ...advice) {
  return h("div.empty", h("strong", title), advice.map((line) => h("p.quiet", line)));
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
