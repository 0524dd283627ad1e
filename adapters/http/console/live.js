// Keeping the page in step with the log, while its tab is visible.

import { seen, watch } from "./api.js";
import { refresh } from "./place.js";

const RETRY_MS = 1500;
let current = null;

function show(state) {
  document.documentElement.dataset.live = state;
}

/** Redraws when an event matches `page.watch`. `page.beside` may follow something else meanwhile. */
export function follow(page, path) {
  // A browser allows six connections to a server across all tabs, so a hidden tab must not use one.
  const isWanted = page.watch && !document.hidden;
  const key = isWanted ? JSON.stringify([path, page.watch, Boolean(page.beside)]) : null;
  if (key && current?.key === key) return;
  current?.controller.abort();
  current = key && { key, controller: new AbortController() };
  if (!current) return show("off");

  const { signal } = current.controller;
  const ended = () => {
    if (signal.aborted) return;
    current.controller.abort();
    current = null;
    show("lost");
    setTimeout(refresh, RETRY_MS);
  };
  const listeners = { onOpen: () => show("on"), onNews: refresh };
  watch(page.watch, seen.position, signal, listeners).then(ended, ended);
  if (page.beside) page.beside(signal).catch(ended);
}
