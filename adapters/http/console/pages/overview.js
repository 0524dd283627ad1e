import { orNull, query } from "../api.js";
import { h } from "../dom.js";
import { card, columns, empty, heading, rowLink, tabs } from "../parts/basics.js";
import { barChart } from "../parts/chart.js";
import { brief, counted, jobName, number } from "../parts/format.js";
import { table } from "../parts/lists.js";
import { promptOf } from "../parts/questions.js";
import { nextFiringsCard } from "../parts/schedules.js";
import { clock, moment } from "../parts/times.js";
import { strandedCard } from "../parts/versions.js";
import { jobLink, problemOf } from "../parts/work.js";
import { href } from "../place.js";

const WINDOWS = { minutes: "5 minutes", hour: "1 hour", day: "24 hours" };
const PERIOD_S = new Map([["minutes", 5], ["day", 1440]]);
const ROWS = 6;
const ENDS = { succeeded: "good", failed: "bad", cancelled: "quiet" };

const ended = (period) => period.succeeded + period.failed + period.cancelled;
const sum = (items, of) => items.reduce((total, one) => total + of(one), 0);

function tile(label, figure, note, target, tone = null) {
  return h("a.tile.card", { href: target, class: tone }, h("span", label), h("strong", number(figure)), h("span.quiet", note));
}

function chart(periods) {
  if (!sum(periods, ended)) {
    return empty("No job has ended in this time", ["Start one with ", h("code", "tasktrail job spawn HANDLER"), "."]);
  }
  const label = `${counted(sum(periods, ended), "job")} ended, at most ${number(Math.max(...periods.map(ended)))} in one period`;
  const series = Object.entries(ENDS).map(([name, tone]) => ({ name, tone, values: periods.map((period) => period[name]) }));
  return barChart(label, periods.map((period) => clock(period.start)), series);
}

/** A list of jobs is in the order of their spawn, and the log in that of their failure. */
async function latestFailures() {
  const { items } = await query("audit.log", { type: "job.failed", newest_first: true, limit: ROWS, stale: true });
  const jobs = await Promise.all(items.map(({ stream }) => query("job.get", { job_id: stream.split("/")[1] }).catch(orNull)));
  const rows = table(jobs.filter(Boolean), "job_id", { Job: jobLink, Error: problemOf, Ended: (job) => moment(job.ended_at) },
    empty("Nothing has failed"));
  return card("Latest failures", rows, items.length > 0 && h("a", { href: href("history", null, { type: "job.failed" }) }, "All failures"));
}

function questionsCard({ items, next }) {
  const row = (question) => {
    return h("li", { "data-key": question.wait.position }, rowLink(href("jobs", question.job_id), brief(promptOf(question.wait)), jobName(question)));
  };
  const inbox = h("a", { href: href("inbox") }, next ? "More in the inbox" : "Open the inbox");
  return card("Waiting for you", [h("ol.rows", items.map(row)), !items.length && empty("Nothing waits for you")], inbox);
}

function workersCard({ items }) {
  const offers = ({ handlers }) => Object.keys(handlers).filter((name) => !/^(tool:|agent\.|@)/.test(name));
  return card("Workers", table(items.slice(0, 20), "worker_id", {
    Worker: (worker) => h("div.lead", h("span", worker.worker_id), h("span.quiet", `as ${worker.principal}`)),
    Offers: (worker) => h("span.clipped.quiet", brief(offers(worker).join(", "))),
    "Running#": (worker) => number(worker.running),
  }, empty("No worker is connected", ["Start one with ", h("code", "tasktrail worker MODULE:app"), "."])));
}

export async function overviewPage({ params, me }) {
  const period_s = PERIOD_S.get(params.window) ?? 60;
  // Read the lag first, since the other queries wait until the projections have caught up.
  const projections = me.has("auditor") && (await query("projections.status"));
  const [{ live, periods }, failures, asking, firings, stranded, workers] = await Promise.all([
    query("job.stats", { period_s, stale: true }),
    latestFailures(),
    query("question.list", { to_me: true, limit: ROWS, stale: true }),
    nextFiringsCard(),
    strandedCard(me),
    me.has("auditor") && query("worker.list", { limit: 1000 }),
  ]);
  const [total, failed] = [sum(periods, ended), sum(periods, (period) => period.failed)];
  const perMinute = Number((total / period_s).toPrecision(3));
  const jobs = (status = null) => href("jobs", null, { status });
  const lag = projections && Math.max(...projections.items.map((one) => one.lag));
  const isStuck = projections?.items?.some((one) => one.error);
  const tiles = h("div.tiles",
    tile("Ended", total, `${number(perMinute)} a minute`, jobs()),
    tile("Failed", failed, total ? `${((100 * failed) / total).toFixed(1)}% of those` : "none ended", jobs("failed"), failed && "bad"),
    tile("Queued", live.queued, `${number(live.suspended + live.blocked)} more waiting`, jobs("queued")),
    tile("Running", live.running, workers ? `on ${counted(workers.items.length, "worker")}` : "now", jobs("running")),
    projections && tile("Projection lag", lag, isStuck ? "one is failing" : "events behind", href("system"), isStuck && "bad"));
  const about = me.has("auditor") ? "All work in this namespace" : "Your work, and your teams'";
  return {
    title: "Overview",
    watch: {},
    redrawMs: 5000,
    body: [
      heading({ title: "Overview", about, actions: tabs("window", WINDOWS, {}, "hour") }),
      tiles,
      card("Throughput", chart(periods)),
      columns([failures, stranded, workers && workersCard(workers)], [questionsCard(asking), firings]),
    ],
  };
}
