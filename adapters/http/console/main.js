// Drawing the page that the URL names, and redrawing it when something changes.

import { query, Refusal, seen, token } from "./api.js";
import { one } from "./dom.js";
import { onKey } from "./keys.js";
import { follow } from "./live.js";
import { dataPage } from "./pages/data.js";
import { historyPage } from "./pages/history.js";
import { inboxPage } from "./pages/inbox.js";
import { jobPage } from "./pages/job.js";
import { jobsPage, treesPage } from "./pages/lists.js";
import { overviewPage } from "./pages/overview.js";
import { replayPage } from "./pages/replay.js";
import { runPage } from "./pages/run.js";
import { searchPage } from "./pages/search.js";
import { sendsPage } from "./pages/sends.js";
import { spendPage } from "./pages/spend.js";
import { systemPage } from "./pages/system.js";
import { taskPage } from "./pages/task.js";
import { tasksPage } from "./pages/tasks.js";
import { treePage } from "./pages/tree.js";
import { forgetCommands } from "./parts/actions.js";
import { clearToasts, closeDialogs } from "./parts/overlays.js";
import { changed, here, refresh } from "./place.js";
import { problemPage, shell, signIn, signOut } from "./shell.js";
import { forgetDrafts, forgetPointer, redraw } from "./steady.js";

/** @type {Map<string, Function[]>} For each section: its list page, and the page of one item. */
const PAGES = new Map(Object.entries({
  "": [overviewPage],
  inbox: [inboxPage],
  jobs: [jobsPage, jobPage],
  trees: [treesPage, treePage],
  replays: [null, replayPage],
  tasks: [tasksPage, taskPage],
  runs: [null, runPage],
  sends: [sendsPage],
  spend: [spendPage],
  history: [historyPage],
  data: [dataPage],
  system: [systemPage],
  search: [searchPage],
}));
const LEAST_REST_MS = 250;
const RETRY_MS = 2000;

const state = { drawn: null, drawNumber: 0, isBusy: false, isStale: false, timer: null };

/** The signed-in principal's rights, so that pages can hide what the server would refuse. */
function caller({ principal, roles, teams }) {
  const parties = [principal, ...teams.map((team) => `team:${team}`)];
  const has = (role) => roles.includes(role) || roles.includes("admin");
  return { principal, has, mayChange: ({ owner }) => parties.includes(owner) || has("admin") };
}

async function load(place) {
  const me = caller(await query("access.whoami"));
  const page = PAGES.get(place.section)?.[place.id ? 1 : 0];
  try {
    if (!page) throw new Refusal({ code: "not_found", message: "There is no such page." });
    return { me, page: await page({ ...place, me }) };
  } catch (error) {
    if (error.reason === "bad_token" || error.retryable) throw error;
    if (!(error instanceof Refusal)) reportError(error);
    return { me, page: problemPage(error) };
  }
}

/** @returns {Promise<{element?: Element, page: any, path: string | null | undefined}>} */
async function view(place) {
  if (!token.get()) return { element: signIn(), page: { title: "Sign in" }, path: null };
  try {
    const { me, page } = await load(place);
    return { element: shell(place, me, page), page, path: place.path };
  } catch (error) {
    if (error.reason === "bad_token") {
      return { element: signIn(error.message), page: { title: "Sign in" }, path: null };
    }
    const page = { ...problemPage(error), redrawMs: RETRY_MS };
    // While the server is away, what was on the screen stays there.
    if (state.drawn === place.path) return { page, path: place.path };
    return { element: shell(place, null, page), page, path: undefined };
  }
}

function put({ element = null, page, path }) {
  follow(page, path);
  if (!element) {
    document.documentElement.dataset.live = "lost";
    return;
  }
  const isFirst = state.drawn === null;
  redraw(element);
  if (path === null) {
    closeDialogs();
    clearToasts();
    forgetDrafts();
    forgetCommands();
  }
  document.title = `${page.title} · Tasktrail`;
  if (state.drawn !== path) {
    scrollTo(0, 0);
    if (!isFirst) one("main").focus({ preventScroll: true });
    page.onOpen?.();
  }
  state.drawn = path;
}

async function draw() {
  const drawNumber = ++state.drawNumber;
  const began = performance.now();
  clearTimeout(state.timer);
  Object.assign(state, { isBusy: true, isStale: false });
  seen.position = Infinity;
  const drawing = await view(here());
  if (drawNumber !== state.drawNumber) return;
  put(drawing);
  document.body.ariaBusy = "false";
  // A page that was slow to read is read less often, so that watching does not load the server.
  const restMs = Math.max(LEAST_REST_MS, 3 * (performance.now() - began));
  state.timer = setTimeout(() => {
    state.isBusy = false;
    if (state.isStale) draw();
    else if (drawing.page.redrawMs && !document.hidden) {
      state.timer = setTimeout(draw, drawing.page.redrawMs);
    }
  }, restMs);
}

function navigate() {
  const secret = here().params.token;
  if (secret) {
    token.set(secret);
    history.replaceState(null, "", changed({ token: null }));
  }
  if (here().path !== state.drawn) {
    closeDialogs();
    forgetCommands();
  }
  forgetPointer();
  document.body.ariaBusy = "true";
  draw();
}

addEventListener("hashchange", navigate);
addEventListener("reopen", navigate);
addEventListener("storage", ({ key, newValue }) => {
  if (token.isStoredAt(key)) (newValue ? navigate : signOut)(); // Another tab has signed in or out.
});
addEventListener("refresh", () => {
  if (state.isBusy) state.isStale = true;
  else draw();
});
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", refresh);
navigate();
