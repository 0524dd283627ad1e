// A job's steps, attempts and waits, folded from its events.

import { query } from "../api.js";
import { h } from "../dom.js";
import { card, pager, toneOf } from "./basics.js";
import { clock, counted, duration, words } from "./format.js";
import { failure, value } from "./values.js";

const EVENTS = 100;
const ENDS = ["succeeded", "failed", "cancelled"];
const USUAL_OUTCOMES = ["joined", "signalled", "elapsed"];
const LEASE_ENDS = { suspended: "active", released: "released", lease_expired: "lost", attempt_failed: "failed" };
const TYPES = [
  ...ENDS, ...Object.keys(LEASE_ENDS), "spawned", "queued", "claimed", "step_completed", "step_failed",
  "outcome_kept", "batch_spawned", "wait_started", "wait_resolved", "paused", "resumed",
].map((name) => `job.${name}`);

function waitLabel({ kind, name, key, join }) {
  if (join) return `Wait for ${counted(Object.keys(join.dependencies).length, "job")}`;
  const labels = { signal: `Wait for the signal ${name}`, sleep: `Sleep: ${key}`, retry: "Back off" };
  return labels[kind] ?? `Wait for ${kind === "tree" ? "a tree" : "other jobs"}`;
}

/** A step's start is not recorded, so its span begins at the job's event before it. */
function spansOf(events) {
  const spans = [];
  const open = {};
  let previous;
  for (const { type, at, position, body: given, isContinued } of events) {
    const [name, time, body] = [type.slice("job.".length), Date.parse(at), given ?? {}];
    const add = (span) => spans[spans.push({ from: time, ...span }) - 1];
    const begin = (lane, label, status, more) => (open[lane] = add({ label, status, ...more }));
    const end = (lane, status, more) => {
      if (open[lane]) Object.assign(open[lane], { to: time, status, ...more });
      delete open[lane];
    };
    const step = (status, note, detail) => {
      add({ label: body.key, status, note, detail, isStep: true, from: previous ?? time, to: time });
    };
    const tries = body.attempt > 1 || name === "step_failed" ? `attempt ${body.attempt}` : null;

    if (ENDS.includes(name)) {
      Object.keys(open).forEach((lane) => end(lane, name));
    } else if (Object.hasOwn(LEASE_ENDS, name)) {
      end("lease", LEASE_ENDS[name], { detail: failure(body.error) });
      if (name === "released" || name === "lease_expired") begin("queue", "In the queue", "queued");
    } else if (name === "spawned" && (body.join || body.held)) {
      begin("wait", body.join ? waitLabel(body) : "Wait for room in its batch", "waiting");
    } else if (name === "spawned" || name === "queued") {
      end("wait", "waiting");
      begin("queue", "In the queue", "queued");
    } else if (name === "claimed") {
      if (open.queue?.from === time) spans.splice(spans.indexOf(open.queue), 1);
      end("queue", "queued");
      begin("lease", `On a worker (claim ${body.number})`, "running", { title: body.worker_id, isWork: true, note: isContinued && "continued" });
    } else if (name === "step_completed") step("completed", tries, value({ ...body, position }, "output"));
    else if (name === "step_failed") step("failed", tries, failure(body.error));
    else if (name === "outcome_kept") step("kept", "kept", value({ ...body, position }, "value"));
    else if (name === "batch_spawned") step("completed", `spawned ${counted(body.size, "job")}`);
    else if (name === "wait_started") begin("wait", waitLabel(body), "waiting");
    else if (name === "wait_resolved") end("wait", "waiting", { note: !USUAL_OUTCOMES.includes(body.outcome) && body.outcome });
    else if (name === "paused") begin("pause", "Paused", "paused");
    else if (name === "resumed") end("pause", "paused");
    previous = time;
  }
  return spans;
}

/** Where each moment goes, from 0 to 100. A month's wait must not squeeze the work into a line. */
function scaleOf(spans, edge) {
  const marks = [...new Set(spans.flatMap((span) => [span.from, span.to ?? edge]))].sort((a, b) => a - b);
  const gaps = marks.slice(1).map((to, index) => {
    const isWork = spans.some((span) => span.isWork && span.from < to && to <= (span.to ?? edge));
    return { to, ms: to - marks[index], isWork };
  });
  const workMs = gaps.reduce((sum, gap) => sum + (gap.isWork ? gap.ms : 0), 0);
  const places = new Map([[marks[0], 0]]);
  const shortened = [];
  let length = 0;
  for (const { to, ms } of gaps) {
    const drawn = Math.min(ms, workMs || Infinity);
    if (drawn < ms) shortened.push(to);
    places.set(to, (length += drawn));
  }
  return { place: (time) => (100 * places.get(time)) / (length || 1), shortened };
}

function row(span, { place, shortened }, edge) {
  const to = span.to ?? edge;
  const ms = Math.max(0, to - span.from);
  const style = `left:${place(span.from)}%; width:${Math.max(0, place(to) - place(span.from))}%`;
  const isShortened = shortened.some((time) => span.from < time && time <= to);
  const classes = [toneOf(span.status), !span.to && "open", isShortened && "shortened"].filter(Boolean).join(" ");
  const isNotable = ["failed", "lost", "released", "cancelled"].includes(span.status);
  const note = [span.note, isNotable && span.status].filter(Boolean).map(words).join(", ");
  const line = [
    h("span.label", { title: span.title ?? span.label }, span.label, h("span.quiet", ` ${note}`)),
    h("span.track", h("span.bar", { style, class: classes })),
    h("span.figure.quiet", duration(ms)),
  ];
  const props = { class: span.isStep && "step" };
  if (!span.detail) return h("li", props, h("div.span", line));
  return h("li", props, h("details", { "data-key": span.label + span.to }, h("summary.span", line), span.detail));
}

/** A page may begin in the middle of a claim, which is then drawn from there on. */
async function claimUnderWay(job_id, first) {
  const type = [...Object.keys(LEASE_ENDS), "claimed"].map((name) => `job.${name}`);
  const asked = { job_id, nested: false, type, newest_first: true, limit: 1, before: first.position };
  const { items } = await query("audit.log", asked);
  return items.filter((one) => one.type === "job.claimed").map((one) => ({ ...one, at: first.at, isContinued: true }));
}

export async function timelineCard(job_id, params, at) {
  const page = await query("audit.log", {
    job_id, nested: false, type: TYPES, newest_first: true, limit: EVENTS,
    cursor: params.before, before: at === undefined ? undefined : at + 1,
  });
  const events = page.items.toReversed();
  if (page.next) events.unshift(...(await claimUnderWay(job_id, events[0])));
  const spans = spansOf(events);
  const times = events.map((event) => Date.parse(event.at));
  const isGoingOn = at === undefined && !params.before && spans.some((span) => !span.to);
  const [start, edge] = [Math.min(...times), Math.max(...times, isGoingOn ? Date.now() : 0)];
  const scale = scaleOf(spans, edge);
  const rows = spans.map((span) => row(span, scale, edge));
  const note = scale.shortened.length ? "; striped waits are shortened" : "";
  return card("Timeline",
    [h("ol.timeline", rows), pager(page, "before", ["Latest", "Earlier"])],
    times.length > 0 && h("span.quiet", `${duration(edge - start)} from ${clock(start)}${note}`));
}
