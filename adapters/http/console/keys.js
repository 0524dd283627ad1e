// Keyboard shortcuts.

import { h, one } from "./dom.js";
import { find } from "./pages/search.js";
import { form } from "./parts/actions.js";
import { field } from "./parts/basics.js";
import { dialog } from "./parts/overlays.js";
import { go, href } from "./place.js";

export const SECTIONS = [
  { section: "", title: "Overview", key: "o" },
  { section: "inbox", title: "Inbox", key: "i" },
  { section: "jobs", title: "Jobs", key: "j" },
  { section: "trees", title: "Trees", key: "r" },
  { section: "tasks", title: "Tasks", key: "t" },
  { section: "sends", title: "Sends", key: "n" },
  { section: "spend", title: "Spend", key: "p" },
  { section: "history", title: "History", key: "h" },
  { section: "data", title: "Data", key: "d", roles: ["eraser", "auditor"] },
  { section: "system", title: "System", key: "s" },
];
let previousKey = "";

export function showKeys() {
  const rows = [
    ["/", "Find a name, an id or a position"],
    ["j k", "Next or previous row"],
    ["[ ]", "Earlier or later event, on a slider"],
    ...SECTIONS.map(({ key, title }) => [`g ${key}`, title]),
    ["?", "This list"],
  ].map(([keys, what]) => [h("dt", keys.split(" ").map((key) => h("kbd", key))), h("dd", what)]);
  dialog("Keyboard", (close) => [h("dl.facts", rows), h("button", { onclick: close }, "Close")]);
}

export function askWhereTo() {
  dialog("Find", (close) => {
    const open = async ({ text }) => {
      const found = await find(text);
      if (!found.length) throw new Error(`Nothing that you may read is called “${text}”.`);
      close();
      go(found.length === 1 ? found[0].target : href("search", null, { text }));
    };
    return form({ class: "stack" }, open,
      field("A name, the start of an id, or an event's position", h("input", { name: "text", required: true, autocomplete: "off" })),
      h("div.actions", h("button", { type: "button", onclick: close }, "Go back"), h("button.primary", "Find")));
  });
}

function moveBy(step) {
  /** @type {any[]} */
  const rows = [...document.querySelectorAll("main [data-row]")];
  const at = rows.indexOf(document.activeElement);
  rows[at < 0 ? 0 : at + step]?.focus();
}

const ACTIONS = new Map([
  ["/", askWhereTo],
  ["?", showKeys],
  ["j", () => moveBy(1)],
  ["k", () => moveBy(-1)],
  ["[", () => one("[data-step=earlier]")?.click()],
  ["]", () => one("[data-step=later]")?.click()],
]);

export function onKey(event) {
  const isTyping = event.target.closest?.("input:not([type=range], [type=checkbox]), textarea, select, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || !one(".shell")) return;
  const wanted = previousKey === "g" && SECTIONS.find(({ key }) => key === event.key);
  const action = wanted ? () => go(href(wanted.section)) : ACTIONS.get(event.key);
  previousKey = event.key;
  if (action) {
    event.preventDefault();
    action();
  }
}
