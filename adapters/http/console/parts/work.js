// Tables and cards that several pages share.

import { query } from "../api.js";
import { h } from "../dom.js";
import { href } from "../place.js";
import { badge, card, empty, facts, idLink, pager, rowLink, statusOf, table } from "./basics.js";
import { brief, counted, jobName, moment, number, shortId, took, upcoming, words } from "./format.js";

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
export const problemOf = ({ error }) => error && h("span.clipped.problem", brief(error.message));

export function runsTable(runs, { named = true } = {}) {
  const link = (run) => href("runs", run.run_key);
  return table(runs, {
    Run: (run) => rowLink(link(run), named ? run.name : `Run ${run.instance_id}`, `by ${run.source_type === "explicit" ? "request" : run.source_type}`),
    State: (run) => [statusOf(run), run.execution_mode === "offline" && badge("offline")],
    Result: (run) => problemOf(run) || h("span.clipped.quiet", brief(run.result_summary ?? "")),
    Started: (run) => moment(run.started_at),
    "Took#": (run) => took(run.started_at, run.ended_at),
  }, empty("No runs yet", "Each firing of a task is a run."));
}

export async function ledgerCard(filter, params, { evenIfEmpty = true } = {}) {
  const page = await query("outbound.list", { ...filter, newest_first: true, limit: 20, cursor: params.sends });
  if (!page.items.length && !evenIfEmpty) return null;
  const sends = table(page.items, {
    Key: (send) => rowLink(href("jobs", send.job_id), send.key),
    Status: statusOf,
    Outcome: (send) => problemOf(send) || h("span.clipped.quiet", brief(send.output ?? "")),
    Reserved: (send) => moment(send.reserved_at),
  }, empty("Nothing has been sent", ["Each ", h("code", "ctx.send_once"), " is recorded here."]));
  return card("Outbound ledger", [sends, pager(page, "sends")]);
}

export async function usageCard(filter) {
  const usage = await query("usage.get", filter);
  if (!usage.calls) return null;
  const models = await query("usage.aggregate", { ...filter, group_by: ["model"], limit: 10 });
  return card("Tokens", facts({
    Input: number(usage.input_tokens),
    Output: number(usage.output_tokens),
    Cached: number(usage.cached_tokens),
    Calls: models.items.map(({ group, value }) => h("div", `${number(value)} to ${group.model}`)),
  }));
}

export async function nextFiringsCard() {
  const { items } = await query("activation.list", { soonest: true, limit: 6, stale: true });
  const tasks = await Promise.all(items.map(({ task_id }) => query("task.get", { task_id, stale: true })));
  const rows = tasks.map((task) => {
    return h("li", rowLink(href("tasks", task.task_id), task.name), h("span.when", upcoming(task.next_due_at)));
  });
  return card("Next firings", rows.length ? h("ol.rows", rows) : empty("Nothing is scheduled"));
}

function repeats({ cron, frequency, interval, weekdays, time_of_day }) {
  if (cron) return `cron ${cron}`;
  const unit = { minutely: "minute", hourly: "hour", daily: "day" }[frequency] ?? frequency.slice(0, -2);
  const every = interval > 1 ? counted(interval, unit) : unit;
  const time = time_of_day?.replace(/^(\d\d:\d\d):00$/, "$1");
  return ["every", every, weekdays && `on ${weekdays.join(" ")}`, time && `at ${time}`].filter(Boolean).join(" ");
}

export function firesWhen({ trigger, repeat, schedule }) {
  if (trigger) {
    const senders = trigger.from_contact_ids?.join(", ");
    return `on ${trigger.medium}${senders ? ` from ${senders}` : ""}`;
  }
  if (repeat?.length) return repeat.map(repeats).join("; ");
  return schedule ? "once" : "on request";
}
