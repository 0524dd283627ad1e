// The frame around every page, and the sign-in and error pages.

import { token } from "./api.js";
import { h, submitting } from "./dom.js";
import { askWhereTo, SECTIONS, showKeys } from "./keys.js";
import { empty, field } from "./parts/basics.js";
import { icon } from "./parts/icons.js";
import { LOCAL_ZONE } from "./parts/times.js";
import { go, here, href, refresh, reopen } from "./place.js";

const THEME = "tasktrail.theme";
const WITHIN = new Map([["runs", "tasks"], ["replays", "trees"]]);
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME) ?? "";

function switchTheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : prefersDark;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem(THEME, root.dataset.theme);
  refresh();
}

export function signOut() {
  token.forget();
  sessionStorage.clear();
  history.replaceState(null, "", href("")); // A filter in the URL can name someone.
  reopen();
}

const brand = () => h("div.brand", h("img", { src: "console/icon.svg", alt: "" }), "Tasktrail");

function tool(name, label, onclick) {
  return h("button.plain", { title: label, "aria-label": label, onclick }, icon(name));
}

function sidebar(place, me) {
  const current = WITHIN.get(place.section) ?? place.section;
  const isOpen = ({ roles = null }) => !roles || roles.some((role) => me?.has(role));
  const links = SECTIONS.filter(isOpen).map(({ section, title }) => {
    const props = { href: href(section), "aria-current": section === current && "page" };
    return h("a", props, icon(section || "overview"), h("span", title));
  });
  return h("header.sidebar",
    brand(),
    h("button.find", { onclick: askWhereTo }, icon("find"), h("span", "Find"), h("kbd", "/")),
    h("nav", { "aria-label": "Sections" }, links),
    h("div.live", { role: "status" },
      h("span.on", "Live"), h("span.lost", "Reconnecting…"), h("span.off", "Not live")),
    h("p.zone.quiet", `Times are in ${LOCAL_ZONE}`),
    h("div.who",
      h("div.name", h("strong", me?.principal), h("span.quiet", place.namespace)),
      tool("keys", "Keyboard shortcuts", showKeys),
      tool("theme", "Switch between light and dark", switchTheme),
      tool("leave", "Sign out", signOut)));
}

export function shell(place, me, page) {
  const main = h("main", { tabindex: -1, "data-key": `${me?.principal} ${place.path}` }, page.body);
  return h("div.shell", { id: "app" }, sidebar(place, me), main);
}

export function problemPage(error) {
  const titles = { not_found: "Not found", forbidden: "Not allowed", unavailable: "Not available" };
  const title = titles[error.code] ?? "This page cannot be shown";
  const { id, section } = here();
  const back = h("a", { href: href(id ? (WITHIN.get(section) ?? section) : "") }, "Go back to the start");
  const notice = h("div.card", { role: "alert", "data-key": "problem" }, empty(title, error.message, back));
  return { title, body: [h("h1.unseen", title), notice] };
}

export function signIn(problem = null) {
  const enter = ({ secret, namespace }) => {
    token.set(secret.trim(), namespace);
    if (namespace === here().namespace) reopen();
    else go(href("", null, {}, namespace));
  };
  const secret = { name: "secret", type: "password", autocomplete: "off", required: true, autofocus: true };
  const namespace = { name: "namespace", value: here().namespace, pattern: "[a-z0-9_\\-]{1,64}" };
  return h("div.entrance", { id: "app" },
    h("main.card", { tabindex: -1, "data-key": "entrance" },
      brand(),
      h("h1", "Sign in"),
      h("p.quiet", "Open the link that ", h("code", "tasktrail serve --http"),
        " printed, or paste a token from ", h("code", "tasktrail token create"), "."),
      problem && h("p.notice.bad", { role: "alert" }, problem),
      h("form.stack", { onsubmit: submitting(enter) },
        field("Token", h("input", secret)),
        field("Namespace", h("input", { ...namespace, required: true })),
        h("button.primary", "Sign in"))));
}
