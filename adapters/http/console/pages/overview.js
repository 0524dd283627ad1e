import { query } from "../api.js";
import { h } from "../dom.js";
import { questionsOf } from "../parts/answer.js";
import { card, columns, empty, heading, rowLink, table, tabs } from "../parts/basics.js";
import { brief, clock, counted, jobName, moment, number } from "../parts/format.js";
import { jobLink, nextFiringsCard, problemOf } from "../parts/work.js";
import { href } from "../place.js";

const WINDOWS = { minutes: "5 minutes", hour: "1 hour", day: "24 hours" };
const PERIOD_S = new Map([["minutes", 5], ["day", 1440]]);
const QUESTIONS_OF_A_JOB = 5;
const ENDS = { succeeded: "good", failed: "bad", cancelled: "idle" };

const ended = (period) => period.succeeded + period.failed + period.cancelled;
const sum = (items, of) => items.reduce((total, one) => total + of(one), 0);

function tile(label, figure, note, target, tone) {
  return h("a.tile.card", { href: target, class: tone }, h("span", label), h("strong", number(figure)), h("span.quiet", note));
}

function chart(periods) {
  if (!sum(periods, ended)) {
    return empty("No job has ended in this time", ["Start one with ", h("code", "tasktrail job spawn HANDLER"), "."]);
  }
  const peak = Math.max(...periods.map(ended));
  const bars = periods.map((period) => {
    const counts = Object.keys(ENDS).map((end) => `${number(period[end])} ${end}`).join(", ");
    const parts = Object.entries(ENDS).map(([end, tone]) => {
      return period[end] > 0 && h("span", { class: tone, style: `height:${(100 * period[end]) / peak}%` });
    });
    return h("div.column", { title: `${clock(period.start)}: ${counts}` }, parts);
  });
  const label = `${counted(sum(periods, ended), "job")} ended, at most ${number(peak)} in one period`;
  const ticks = [0, periods.length / 2, periods.length - 1].map((index) => moment(periods[index].start));
  return h("div.chart", h("span.quiet", number(peak)), h("div.bars", { role: "img", "aria-label": label }, bars), h("div.axis.quiet", ticks));
}

function questions({ items }) {
  const rows = items.flatMap((job) => {
    const row = (text) => h("li", rowLink(href("jobs", job.job_id), text, jobName(job)));
    const asked = questionsOf(job);
    const first = asked.slice(0, QUESTIONS_OF_A_JOB).map(({ prompt, name }) => row(brief(prompt ?? `The signal ${name}`)));
    return asked.length > first.length ? [...first, row(`${number(asked.length - first.length)} more`)] : first;
  });
  return rows.length > 0 && card("Waiting for an answer", h("ol.rows", rows));
}

function workersCard({ items }) {
  const offers = ({ handlers }) => Object.keys(handlers).filter((name) => !/^(tool:|agent\.|@)/.test(name));
  return card("Workers", table(items.slice(0, 20), {
    Worker: (worker) => h("div.lead", h("span", worker.worker_id), h("span.quiet", `as ${worker.principal}`)),
    Offers: (worker) => h("span.clipped.quiet", brief(offers(worker).join(", "))),
    "Running#": (worker) => number(worker.running),
  }, empty("No worker is connected", ["Start one with ", h("code", "tasktrail worker MODULE:app"), "."])));
}

export async function overviewPage({ params, me }) {
  const period_s = PERIOD_S.get(params.window) ?? 60;
  // Read the lag first, since the other queries wait until the projections have caught up.
  const projections = me.has("auditor") && (await query("projections.status"));
  const [{ live, periods }, failures, asking, firings, workers] = await Promise.all([
    query("job.stats", { period_s, stale: true }),
    query("job.list", { status: "failed", newest_first: true, limit: 6, stale: true }),
    query("job.list", { waiting_for: "signal", limit: 6, stale: true }),
    nextFiringsCard(),
    me.has("auditor") && query("worker.list", { limit: 1000 }),
  ]);
  const [total, failed] = [sum(periods, ended), sum(periods, (period) => period.failed)];
  const perMinute = Number((total / period_s).toPrecision(3));
  const jobs = (status) => href("jobs", null, { status });
  const lag = projections && Math.max(...projections.items.map((one) => one.lag));
  const isStuck = projections && projections.items.some((one) => one.error);
  const tiles = h("div.tiles",
    tile("Ended", total, `${number(perMinute)} a minute`, jobs()),
    tile("Failed", failed, total ? `${((100 * failed) / total).toFixed(1)}% of those` : "none ended", jobs("failed"), failed && "bad"),
    tile("Queued", live.queued, `${number(live.suspended + live.blocked)} more waiting`, jobs("queued")),
    tile("Running", live.running, workers ? `on ${counted(workers.items.length, "worker")}` : "now", jobs("running")),
    projections && tile("Projection lag", lag, isStuck ? "one is failing" : "events behind", href("system"), isStuck && "bad"));
  const failedJobs = table(failures.items, { Job: jobLink, Error: problemOf, Ended: (job) => moment(job.ended_at) },
    empty("Nothing has failed"));
  const legend = h("div.legend", Object.entries(ENDS).map(([end, tone]) => h("span.key", { class: tone }, end)));
  const about = me.has("auditor") ? "All work in this namespace" : "Your work, and your teams'";
  return {
    title: "Overview",
    watch: {},
    redrawMs: 5000,
    body: [
      heading({ title: "Overview", about, actions: tabs("window", WINDOWS, {}, "hour") }),
      tiles,
      card("Throughput", chart(periods), legend),
      columns([card("Latest failures", failedJobs), workers && workersCard(workers)], [questions(asking), firings]),
    ],
  };
}
