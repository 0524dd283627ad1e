// Buttons that send commands, with their confirmation dialogs and result messages.

import { command } from "../api.js";
import { h } from "../dom.js";
import { refresh } from "../place.js";

const TOAST_MS = 6000;

function toast(text, tone) {
  const element = h("p.toast", { class: tone }, text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

export function dialog(title, content) {
  const element = h("dialog.card", { "aria-label": title }, h("h2", title), content(() => element.close()));
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
}

/** Runs `work`, and shows the text that it returns or the reason that it failed. */
export async function attempt(work) {
  try {
    const done = await work();
    if (done) toast(done, "good");
  } catch (error) {
    toast(error.message, "bad");
  }
  refresh();
}

const underWay = new Set();

/** With a `warning`, it asks first. A second click is ignored until the first is answered. */
export function action(label, work, { warning, primary } = {}) {
  const run = () => {
    if (underWay.has(label)) return;
    underWay.add(label);
    attempt(work).finally(() => underWay.delete(label));
  };
  const ask = () => dialog(`${label}?`, (close) => [
    h("p", warning),
    h("div.actions",
      h("button", { onclick: close }, "Go back"),
      h("button.danger", { onclick: () => (close(), run()) }, label)),
  ]);
  const onclick = (event) => event.detail < 2 && (warning ? ask() : run());
  return h("button", { class: primary && "primary", onclick }, label);
}

export function sending(label, name, fields, done, options) {
  return action(label, () => command(name, fields).then(() => done), options);
}

export function pauseOrResume(kind, isPaused, fields) {
  return isPaused
    ? sending("Resume", `${kind}.resume`, fields, "Resumed.")
    : sending("Pause", `${kind}.pause`, fields, "Paused.");
}
