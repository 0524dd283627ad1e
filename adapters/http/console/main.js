// Drawing the page that the URL names, and redrawing it when something changes.

import { query, Refusal, seen, token } from "./api.js";
import { morph } from "./dom.js";
import { onKey } from "./keys.js";
import { follow } from "./live.js";
import { historyPage } from "./pages/history.js";
import { jobPage } from "./pages/job.js";
import { jobsPage, treesPage } from "./pages/lists.js";
import { overviewPage } from "./pages/overview.js";
import { runPage } from "./pages/run.js";
import { systemPage } from "./pages/system.js";
import { taskPage } from "./pages/task.js";
import { tasksPage } from "./pages/tasks.js";
import { treePage } from "./pages/tree.js";
import { changed, here, refresh } from "./place.js";
import { problemPage, shell, signIn } from "./shell.js";

// For each section: its list page, and the page of one item.
const PAGES = new Map([
  ["", [overviewPage]],
  ["jobs", [jobsPage, jobPage]],
  ["trees", [treesPage, treePage]],
  ["tasks", [tasksPage, taskPage]],
  ["runs", [null, runPage]],
  ["history", [historyPage]],
  ["system", [systemPage]],
]);
const LEAST_REST_MS = 250;
const RETRY_MS = 2000;

const state = { drawn: null, drawNumber: 0, isBusy: false, isStale: false, timer: null };

/** The signed-in principal's rights, so that pages can hide what the server would refuse. */
function caller({ principal, roles, teams }) {
  const parties = [principal, ...teams.map((team) => `team:${team}`)];
  const has = (role) => roles.includes(role) || roles.includes("admin");
  const isAmong = (others) => others.some((one) => parties.includes(one));
  return { principal, has, isAmong, mayChange: ({ owner }) => isAmong([owner]) || has("admin") };
}

async function load(place) {
  const me = caller(await query("access.whoami"));
  const page = PAGES.get(place.section)?.[place.id ? 1 : 0];
  try {
    if (!page) throw new Refusal({ code: "not_found", message: "There is no such page." });
    return { me, page: await page({ ...place, me }) };
  } catch (error) {
    if (error.reason === "bad_token" || error.code === "unavailable") throw error;
    if (!(error instanceof Refusal)) reportError(error);
    return { me, page: problemPage(error) };
  }
}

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

function put({ element, page, path }) {
  follow(page, path);
  if (!element) {
    document.documentElement.dataset.live = "lost";
    return;
  }
  const isFirst = state.drawn === null;
  morph(document.getElementById("app"), element);
  document.title = `${page.title} · Tasktrail`;
  if (state.drawn !== path) {
    scrollTo(0, 0);
    if (!isFirst) document.querySelector("main").focus({ preventScroll: true });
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
  document.body.ariaBusy = "true";
  draw();
}

addEventListener("hashchange", navigate);
addEventListener("refresh", () => (state.isBusy ? (state.isStale = true) : draw()));
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", refresh);
navigate();
