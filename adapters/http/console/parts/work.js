// Tables and cards that several pages share.

import { query } from "../api.js";
import { h } from "../dom.js";
import { href } from "../place.js";
import { badge, card, empty, facts, idLink, rowLink, statusOf } from "./basics.js";
import { brief, costOf, counted, jobName, number, shortId, words } from "./format.js";
import { table } from "./lists.js";
import { moment, took } from "./times.js";

const WAITS_IN_A_ROW = 3;

function waitingFor(wait) {
  if (wait.kind === "signal") return `the signal ${wait.name}`;
  if (wait.kind === "dependencies") return counted(wait.dependency_count, "job");
  if (wait.kind === "tree") return ["the tree ", idLink("trees", wait.subject)];
  return [words(wait.kind), wait.until && [" until ", moment(wait.until)]];
}

const unlisted = (job, shown) => job.wait_count > shown && `${number(job.wait_count - shown)} more`;

/** Every open wait, each on a line with its key. */
export function waitList(job) {
  const lines = job.waits.map((wait) => [waitingFor(wait), wait.key && [" · ", h("span.quiet", wait.key)]]);
  return job.wait_count > 0 && [...lines, unlisted(job, lines.length)].filter(Boolean).map((line) => h("div.wait", line));
}

export function waitSummary(job) {
  const first = job.waits.slice(0, WAITS_IN_A_ROW).map(waitingFor);
  const parts = [...first, unlisted(job, first.length)].filter(Boolean);
  return job.wait_count > 0 && h("span.quiet", "waits for ", parts.map((part, index) => [index > 0 && ", ", part]));
}

export const jobLink = (job) => rowLink(href("jobs", job.job_id), jobName(job), job.key ?? shortId(job.job_id));
export const mayBeRetried = ({ status, handler }) => ["failed", "cancelled"].includes(status) && !/^(tool|offline):/.test(handler);
export const problemOf = ({ error }) => error && h("span.clipped.problem", brief(error.message));

export function runsTable(runs, { named = true } = {}) {
  const link = (run) => href("runs", run.run_key);
  return table(runs, "run_key", {
    Run: (run) => rowLink(link(run), named ? run.name : `Run ${run.instance_id}`, `by ${run.source_type === "explicit" ? "request" : run.source_type}`),
    State: (run) => [statusOf(run), run.execution_mode === "offline" && badge("offline")],
    Result: (run) => problemOf(run) || h("span.clipped.quiet", brief(run.result_summary ?? "")),
    Started: (run) => moment(run.started_at),
    "Took#": (run) => took(run.started_at, run.ended_at),
  }, empty("No runs yet", "Each firing of a task is a run."));
}

/** A tree's usage includes that of its sub-agents. */
export async function usageCard(filter) {
  const usage = await query("usage.get", filter);
  if (!usage.calls) return null;
  const models = await query("usage.aggregate", { ...filter, group_by: ["model"], limit: 10 });
  return card("Tokens", facts({
    Input: number(usage.input_tokens),
    Output: number(usage.output_tokens),
    Cached: number(usage.cached_tokens),
    Cost: costOf(usage),
    Calls: models.items.map(({ group, value }) => h("div", `${number(value)} to ${group.model}`)),
  }));
}
