// Cancelling, pausing, resuming or retrying many jobs: those that are ticked, or else all that match.

import { firstItems, orNull, query } from "../api.js";
import { h } from "../dom.js";
import { action, ask, tell } from "./actions.js";
import { counted, jobName, number } from "./format.js";
import { mayBeRetried } from "./work.js";

const MOST_JOBS = 1000;
const IDS_AT_ONCE = 100;
const NAMED = 5;
const CHANGES = {
  cancel: { label: "Cancel", done: "Cancelled", applies: (job) => !job.ended_at },
  pause: { label: "Pause", done: "Paused", applies: (job) => !job.ended_at && !job.paused },
  resume: { label: "Resume", done: "Resumed", applies: (job) => !job.ended_at && job.paused },
  retry: { label: "Retry", done: "Retried", applies: mayBeRetried },
};

export function tickBox(job) {
  return h("input", { type: "checkbox", "data-job": job.job_id, "aria-label": `Select ${jobName(job)}` });
}

/** A cancel goes to a job before those that it waits for, whose ends would set it going. */
function inOrder(name, newestFirst) {
  if (name !== "cancel") return newestFirst.toReversed();
  const ids = new Set(newestFirst.map((job) => job.job_id));
  const isBelow = (job) => job.parent_id && (ids.has(job.parent_id) || ids.has(job.root_id));
  return [...newestFirst.filter((job) => !isBelow(job)), ...newestFirst.filter(isBelow).toReversed()];
}

/** Returns whether this batch has changed the job. `cancelled` gathers the ids that its cancels have taken. */
async function change(send, name, job, status, cancelled) {
  const fields = { job_id: job.job_id, ...(name === "cancel" && { if_status: status }) };
  const reply = await send(`job.${name}`, fields).catch((error) => {
    if (error.code !== "conflict") throw error;
    return { is_new: false, status: error.reason };
  });
  if (name !== "cancel") return reply.is_new ?? true;
  for (const job_id of reply.cancelled_job_ids ?? []) cancelled.add(job_id);
  // A reply lists only so many of the descendants.
  return reply.status === "cancelled" && [job.job_id, job.parent_id, job.root_id].some((job_id) => cancelled.has(job_id));
}

/** A job stays failed after it has been retried. */
async function withoutThoseRetried(jobs) {
  const ids = jobs.filter(mayBeRetried).map((job) => job.job_id);
  const retried = new Set();
  for (let first = 0; first < ids.length; first += IDS_AT_ONCE) {
    const { items } = await firstItems("job.list", { retry_of: ids.slice(first, first + IDS_AT_ONCE) });
    for (const retry of items) retried.add(retry.retry_of);
  }
  return jobs.filter((job) => !retried.has(job.job_id));
}

async function changeAll(send, name, jobs, status, element) {
  const [refusals, cancelled] = [[], new Set()];
  let changed = 0;
  for (const [done, job] of inOrder(name, jobs).entries()) {
    if (!element.isConnected) throw new Error(`Stopped after ${number(done)} of ${counted(jobs.length, "job")}.`);
    tell(element, `${number(done)} of ${number(jobs.length)}…`);
    try {
      changed += Number(await change(send, name, job, status, cancelled));
    } catch (error) {
      if (error.code === "unavailable") throw error;
      refusals.push(error.message);
    }
  }
  const left = jobs.length - changed - refusals.length;
  const report = `${CHANGES[name].done} ${counted(changed, "job")}.${left ? ` ${number(left)} had moved on.` : ""}`;
  if (refusals.length) throw new Error(`${report} ${number(refusals.length)} refused: ${refusals[0]}`);
  return report;
}

/** `filters` are the fields of `job.list`, or null if none is set. */
export function bulkButton(filters, me) {
  const open = async (_, button) => {
    /** @type {any[]} */
    const ticked = [...document.querySelectorAll("main [data-job]:checked")];
    if (!ticked.length && !filters) throw new Error("Tick some jobs first, or set a filter.");
    const read = ({ dataset }) => query("job.get", { job_id: dataset.job }).catch(orNull);
    const { items, next = null } = ticked.length
      ? { items: (await Promise.all(ticked.map(read))).filter(Boolean) }
      : await firstItems("job.list", filters, MOST_JOBS);
    // Someone has stopped a cancelled job on purpose, so it is retried only if it was asked for.
    const status = ticked.length ? undefined : filters.status;
    const isMeant = (job) => job.status !== "cancelled" || ticked.length || status === "cancelled";
    const changeable = await withoutThoseRetried(items.filter((job) => me.mayChange(job) && isMeant(job)));
    const jobsFor = (name) => changeable.filter(CHANGES[name].applies);
    const buttons = Object.entries(CHANGES).filter(([name]) => jobsFor(name).length).map(([name, { label }]) => {
      return h("button", { name: "change", value: name, class: name === "cancel" && "danger" }, `${label} ${number(jobsFor(name).length)}`);
    });
    const names = items.slice(0, NAMED).map(jobName).join(", ");
    const content = [
      h("p", items.length > NAMED ? `${names}, and ${number(items.length - NAMED)} more.` : names),
      next && h("p", "These are only the newest that match. The command line can change all."),
      h("p.quiet", buttons.length ? "Cancelling a job also cancels all that it has spawned." : "You can change none of them."),
    ];
    const title = `Change ${counted(items.length, ticked.length ? "ticked job" : "matching job")}`;
    ask(button, title, content, buttons, async (values, send, element) => {
      const report = await changeAll(send, values.change, jobsFor(values.change), status, element);
      for (const box of ticked) box.checked = false;
      return report;
    });
  };
  return action("Change many", open);
}
