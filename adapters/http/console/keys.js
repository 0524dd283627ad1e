// Keyboard shortcuts.

import { orNull, query } from "./api.js";
import { h, submitting } from "./dom.js";
import { attempt, dialog } from "./parts/actions.js";
import { field } from "./parts/basics.js";
import { go, href, hrefOfStream } from "./place.js";

export const SECTIONS = [
  { section: "", title: "Overview", key: "o" },
  { section: "jobs", title: "Jobs", key: "j" },
  { section: "trees", title: "Trees", key: "r" },
  { section: "tasks", title: "Tasks", key: "t" },
  { section: "history", title: "History", key: "h" },
  { section: "system", title: "System", key: "s" },
];
let previousKey = "";

export function showKeys() {
  const rows = [
    ["/", "Go to an id or a position"],
    ["j k", "Next or previous row"],
    ["[ ]", "Earlier or later event, on a slider"],
    ...SECTIONS.map(({ key, title }) => [`g ${key}`, title]),
    ["?", "This list"],
  ].map(([keys, what]) => [h("dt", keys.split(" ").map((key) => h("kbd", key))), h("dd", what)]);
  dialog("Keyboard", (close) => [h("dl.facts", rows), h("button", { onclick: close }, "Close")]);
}

async function find(id) {
  if (/^\d{1,15}$/.test(id)) return href("history", null, { event: id });
  if (/^[\w-]{43}$/.test(id)) {
    const found = await query("tree.locate", { node_id: id }).catch(orNull);
    if (found) return hrefOfStream(`node/${found.tree_id}/${id}`);
  }
  return hrefOfStream((await query("audit.why", { id, limit: 1 })).items[0].stream);
}

export function askWhereTo() {
  dialog("Go to", (close) => {
    const open = ({ id }) => attempt(async () => {
      close();
      go(await find(id.trim()));
    });
    const input = h("input", { name: "id", required: true, autocomplete: "off" });
    return h("form.stack", { onsubmit: submitting(open) },
      field("The id of a job, tree, node, task or run, or an event's position", input),
      h("button.primary", "Go"));
  });
}

function moveBy(step) {
  const rows = [...document.querySelectorAll("main [data-row]")];
  const at = rows.indexOf(document.activeElement);
  rows[at < 0 ? 0 : at + step]?.focus();
}

const ACTIONS = new Map([
  ["/", askWhereTo],
  ["?", showKeys],
  ["j", () => moveBy(1)],
  ["k", () => moveBy(-1)],
  ["[", () => document.querySelector("[data-step=earlier]")?.click()],
  ["]", () => document.querySelector("[data-step=later]")?.click()],
]);

export function onKey(event) {
  const isTyping = event.target.closest?.("input:not([type=range]), textarea, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || !document.querySelector(".shell")) return;
  const wanted = previousKey === "g" && SECTIONS.find(({ key }) => key === event.key);
  const action = wanted ? () => go(href(wanted.section)) : ACTIONS.get(event.key);
  previousKey = event.key;
  if (action) {
    event.preventDefault();
    action();
  }
}
