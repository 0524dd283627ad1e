// A job's DAG. A solid line is ownership, and a dashed arrow leads from a job to one that needs it.

import { query } from "../api.js";
import { h, svg } from "../dom.js";
import { changed, href } from "../place.js";
import { card, tabs, toneOf } from "./basics.js";
import { jobName, number } from "./format.js";
import { BOX, layOut } from "./layers.js";
import { pager } from "./lists.js";

const CHILDREN = 10;
const OPEN_UP_TO = 16;
const OPENED_AT_MOST = 12;

/** Small graphs open by themselves. After that, the URL says which jobs show their children. */
async function read(job_id, params, position) {
  const status = position === undefined ? params.status : undefined;
  const top = await query("job.graph", { job_id, position, status, cursor: params.children, limit: CHILDREN });
  const jobs = new Map();
  const add = (graph) => {
    for (const job of graph.others) if (!jobs.has(job.job_id)) jobs.set(job.job_id, job);
    for (const job of [graph.job, ...graph.items]) {
      const known = jobs.get(job.job_id)?.depends_on ?? [];
      jobs.set(job.job_id, { ...job, depends_on: [...new Set([...known, ...job.depends_on])] });
    }
    if (graph.next) {
      const total = graph.counts && Object.values(graph.counts).reduce((sum, one) => sum + one);
      const rest = { job_id: `rest of ${graph.job.job_id}`, parent_id: graph.job.job_id, depends_on: [] };
      jobs.set(rest.job_id, { ...rest, fold: total ? `${number(total)} children in all` : "More children" });
    }
  };
  add(top);
  const [opened, shown] = [[], [...top.items]];
  for (const { job_id, has_children } of shown) {
    const isWanted = params.open ? params.open.split(",").includes(job_id) : jobs.size < OPEN_UP_TO;
    if (!has_children || !isWanted || opened.length === OPENED_AT_MOST) continue;
    const graph = await query("job.graph", { job_id, position, limit: CHILDREN });
    add(graph);
    opened.push(job_id);
    shown.push(...graph.items);
  }
  return { top, jobs, opened, canOpen: shown.filter((job) => job.has_children).map((job) => job.job_id) };
}

function line({ kind, slots, isBackward }) {
  const shift = kind === "feeds" ? 9 : 0;
  const steps = slots.slice(1).map((to, index) => {
    const [x, y] = [slots[index].x + BOX.width, slots[index].y + shift];
    const middle = (x + to.x) / 2;
    const curve = `C${middle} ${y} ${middle} ${to.y + shift} ${to.x} ${to.y + shift}`;
    return `${index ? "L" : "M"}${x} ${y}${curve}`;
  });
  const arrow = kind === "feeds" && { [isBackward ? "marker-start" : "marker-end"]: "url(#arrow)" };
  return svg("path", { class: kind, d: steps.join(""), ...arrow });
}

function box({ job, x, y }, { top, opened, canOpen }, at) {
  const style = `left:${x}px; top:${y - BOX.height / 2}px; width:${BOX.width}px; height:${BOX.height}px`;
  if (job.fold) {
    const all = href("jobs", null, { parent: job.parent_id });
    return h("div.box.fold", { style, "data-key": job.job_id }, h("a", { href: all }, job.fold));
  }
  const isOpen = opened.includes(job.job_id);
  const open = isOpen ? opened.filter((id) => id !== job.job_id) : [...opened, job.job_id];
  const label = `${isOpen ? "Hide" : "Show"} the children of ${jobName(job)}`;
  const toggle = { href: changed({ open: open.join(",") || "none" }), "aria-label": label, title: label };
  return h("div.box", { style, "data-key": job.job_id, class: toneOf(job.status), "aria-current": job.job_id === top.job.job_id && "true" },
    h("a", { href: href("jobs", job.job_id, { at }), title: job.key },
      h("strong", jobName(job)),
      h("span", h("em", job.status), job.key && ` · ${job.key}`)),
    canOpen.includes(job.job_id) && h("a.toggle", toggle, isOpen ? "−" : "+"));
}

function legend() {
  const sample = (kind, text) => {
    const path = svg("path", { class: kind, d: "M0 5h26", "marker-end": kind === "feeds" && "url(#arrow)" });
    return h("span", svg("svg", { width: 28, height: 10 }, path), text);
  };
  return h("div.legend.edges", sample("owns", "spawned"), sample("feeds", "is needed by"));
}

export async function graphCard(job_id, params, at) {
  const graph = await read(job_id, params, at);
  const counts = Object.entries(graph.top.counts ?? {});
  if (graph.jobs.size === 1 && !counts.length) return null;
  const { boxes, edges, width, height } = layOut(graph.jobs);
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 5, markerHeight: 5 };
  const marker = svg("marker", { ...arrow, orient: "auto-start-reverse" }, svg("path", { d: "M0 0l8 4-8 4z" }));
  const byStatus = counts.map(([status, count]) => [status, `${number(count)} ${status}`]);
  const isLarge = graph.top.next || params.children || params.status;
  return card("Graph", [
    isLarge && h("div.toolbar", tabs("status", { "": "All children", ...Object.fromEntries(byStatus) }, { children: null })),
    h("div.canvas", h("div.graph", { style: `width:${width}px; height:${height}px` },
      svg("svg.edges", { width, height, "aria-hidden": "true" }, marker, edges.map(line)),
      boxes.map((one) => box(one, graph, at)))),
    pager(graph.top, "children", ["First children", "Next children"]),
  ], legend());
}
