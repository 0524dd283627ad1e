// Every view is a URL: #/<namespace>/<section>/<id>?<params>.

export function here() {
  const [path, ...search] = location.hash.replace(/^#\/?/, "").split("?");
  const [namespace, section = "", id] = path.split("/").map(decode);
  const given = [...new URLSearchParams(search.join("?"))].map(([name, value]) => [name, value.trim()]);
  const params = Object.fromEntries(given.filter(([, value]) => value));
  return { namespace: namespace || "default", section, id, params, path };
}

function decode(part) {
  return new URLSearchParams(`part=${part.replace(/[&+]/g, encodeURIComponent)}`).get("part");
}

export function href(section, id = null, params = {}, namespace = here().namespace) {
  const parts = [namespace, section, ...(id ? [id] : [])].map(encodeURIComponent);
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return `#/${parts.join("/")}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/** This view, with some parameters changed. Null drops one. */
export function changed(changes) {
  const { section, id, params } = here();
  return href(section, id, { ...params, ...changes });
}

/** The page of a stream such as `job/<id>`, if it has one. */
export function hrefOfStream(stream, params = {}) {
  const [kind, id, node] = stream.split("/");
  if (kind === "node") return href("trees", id, { view: "tree", node, ...params });
  const sections = { job: "jobs", call: "jobs", tree: "trees", task: "tasks", activation: "tasks" };
  if (kind === "run") return href("runs", id);
  return Object.hasOwn(sections, kind) ? href(sections[kind], id, params) : null;
}

export function go(target, { replace = false } = {}) {
  if (replace) location.replace(target);
  else location.hash = target;
}

/** Call it before a command. It gives a `go` that does nothing if the user has left this page since. */
export function goingOn() {
  const { path } = here();
  return (target) => here().path === path && go(target);
}

/** Redraws the page, as soon as it has rested from the last time. */
export function refresh() {
  dispatchEvent(new Event("refresh"));
}

/** Redraws the page at once, and drops any drawing that is under way. */
export function reopen() {
  dispatchEvent(new Event("reopen"));
}

/** A parameter that holds a position, as a number. */
export function position(text) {
  return /^\d{1,15}$/.test(text ?? "") ? Number(text) : undefined;
}
