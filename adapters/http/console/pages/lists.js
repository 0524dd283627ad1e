// The lists of jobs and of trees.

import { query } from "../api.js";
import { h } from "../dom.js";
import { empty, filterChip, filters, heading, pager, rowLink, statusOf, table, tabs, tags } from "../parts/basics.js";
import { moment, number, readTags, shortId, took } from "../parts/format.js";
import { jobLink, problemOf, waitSummary } from "../parts/work.js";
import { href } from "../place.js";

const STATUSES = ["queued", "running", "suspended", "blocked", "succeeded", "failed", "cancelled"];
export const TAG_FILTER = ["Tags", { placeholder: "name=value" }];

export function statusTabs(first, statuses) {
  const titles = statuses.map((status) => [status, status[0].toUpperCase() + status.slice(1)]);
  return tabs("status", { "": first, ...Object.fromEntries(titles) }, { cursor: null });
}

export function listing(params) {
  const { status, cursor } = params;
  return { status, cursor, tags: readTags(params.tag), newest_first: true, limit: 50 };
}

export function nothing(params, noun, advice) {
  if (Object.keys(params).length) return empty(`No ${noun} match`, "Try fewer filters.");
  return empty(`No ${noun} yet`, ["Make one with ", h("code", advice), "."]);
}

export async function jobsPage({ params }) {
  const { status, handler, parent, tag } = params;
  const roots = !(status || handler || parent || tag);
  const page = await query("job.list", { ...listing(params), handler, parent_id: parent, roots });
  const jobs = table(page.items, {
    Job: jobLink,
    Status: statusOf,
    Detail: (job) => problemOf(job) || waitSummary(job),
    Owner: (job) => job.owner,
    Created: (job) => moment(job.created_at),
    "Took#": (job) => took(job.started_at, job.ended_at),
  }, nothing(params, "jobs", "tasktrail job spawn HANDLER"));
  const toolbar = h("div.toolbar",
    statusTabs(roots || !(handler || parent || tag) ? "Top level" : "All", STATUSES),
    filterChip("parent", "children of"),
    filters({ handler: ["Handler"], tag: TAG_FILTER }));
  const about = "Each is one durable execution of a handler";
  return { title: "Jobs", watch: {}, body: [heading({ title: "Jobs", about }), h("section.card", toolbar, jobs, pager(page))] };
}

export async function treesPage({ params }) {
  const page = await query("tree.list", listing(params));
  const trees = table(page.items, {
    Tree: (tree) => rowLink(href("trees", tree.tree_id), tree.key ?? `Tree ${shortId(tree.tree_id)}`, tree.entry_node),
    Status: statusOf,
    Tags: (tree) => tags(tree.tags, "trees"),
    Owner: (tree) => tree.owner,
    Created: (tree) => moment(tree.created_at),
    "Nodes#": (tree) => number(tree.size),
  }, nothing(params, "trees", "tasktrail chat"));
  const toolbar = h("div.toolbar", statusTabs("All", ["busy", "idle"]), filters({ tag: TAG_FILTER }));
  const about = "Conversations and tool workflows";
  return { title: "Trees", watch: {}, body: [heading({ title: "Trees", about }), h("section.card", toolbar, trees, pager(page))] };
}
