// The lists of jobs and of trees.

import { query } from "../api.js";
import { h } from "../dom.js";
import { heading, rowLink, statusOf, tags } from "../parts/basics.js";
import { bulkButton, tickBox } from "../parts/bulk.js";
import { number, searchText, treeName } from "../parts/format.js";
import { filterChip, filtered, filters, listing, madeWith, nothing, pager, statusTabs, TAG_FILTER, table } from "../parts/lists.js";
import { moment, took } from "../parts/times.js";
import { jobLink, problemOf, waitSummary } from "../parts/work.js";
import { href } from "../place.js";

const STATUSES = ["queued", "running", "suspended", "blocked", "succeeded", "failed", "cancelled"];

/** The console shows a tool's name without its prefix, and so takes it that way. */
async function handlerNamed(name) {
  const hasJobs = async (handler) => (await query("job.list", { handler, limit: 1 })).items.length > 0;
  return name && !(await hasJobs(name)) && (await hasJobs(`tool:${name}`)) ? `tool:${name}` : name;
}

export async function jobsPage({ params, me }) {
  const { status, handler, parent, tag, text } = params;
  const isNarrowed = Boolean(handler || parent || tag || text);
  const roots = !(status || isNarrowed);
  const page = await filtered(async () => {
    const fields = { ...listing(params), handler: await handlerNamed(handler), parent_id: parent, text: searchText(text), roots };
    return { ...(await query("job.list", fields)), fields };
  });
  const mayChange = page.items.some(me.mayChange);
  const jobs = table(page.items, "job_id", {
    Job: (job) => h("div.ticked", me.mayChange(job) && tickBox(job), jobLink(job)),
    Status: statusOf,
    Detail: (job) => problemOf(job) || waitSummary(job),
    Owner: (job) => job.owner,
    Created: (job) => moment(job.created_at),
    "Took#": (job) => took(job.started_at, job.ended_at),
  }, nothing(page, "jobs", madeWith("tasktrail job spawn HANDLER")));
  const toolbar = h("div.toolbar",
    statusTabs(isNarrowed ? "All" : "Top level", STATUSES),
    filterChip("parent", "children of"),
    filters({ text: ["Name or id"], handler: ["Handler"], tag: TAG_FILTER }, page));
  const about = "Each is one durable execution of a handler";
  const actions = mayChange && bulkButton(roots ? null : page.fields, me);
  return { title: "Jobs", watch: {}, body: [heading({ title: "Jobs", about, actions }), h("div.card", toolbar, jobs, pager(page))] };
}

export async function treesPage({ params }) {
  const page = await filtered(() => query("tree.list", { ...listing(params), text: searchText(params.text) }));
  const trees = table(page.items, "tree_id", {
    Tree: (tree) => rowLink(href("trees", tree.tree_id), treeName(tree), tree.replay_of ? "a replay" : tree.entry_node),
    Status: statusOf,
    Tags: (tree) => tags(tree.tags, "trees"),
    Owner: (tree) => tree.owner,
    Created: (tree) => moment(tree.created_at),
    "Nodes#": (tree) => number(tree.size),
  }, nothing(page, "trees", madeWith("tasktrail chat")));
  const toolbar = h("div.toolbar", statusTabs("All", ["busy", "idle"]), filters({ text: ["Name or id"], tag: TAG_FILTER }, page));
  const about = "Conversations and tool workflows";
  return { title: "Trees", watch: {}, body: [heading({ title: "Trees", about }), h("div.card", toolbar, trees, pager(page))] };
}
