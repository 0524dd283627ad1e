// Dialogs, and messages that come and go.

import { h, one } from "../dom.js";

const TOAST_MS = { good: 6000, bad: 15_000 };

export function toast(text, tone) {
  const element = h("p.toast", { class: tone }, text);
  one("#toasts").append(element);
  setTimeout(() => element.remove(), TOAST_MS[tone]);
}

export function clearToasts() {
  one("#toasts").replaceChildren();
}

/** `content` is given a function that closes the dialog. */
export function dialog(title, content) {
  const element = h("dialog.card", { "aria-label": title }, h("h2", title), content(() => element.close()));
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
}

export function closeDialogs() {
  for (const element of document.querySelectorAll("dialog")) element.close();
}
