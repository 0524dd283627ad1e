// A job's steps, attempts and waits, folded from its events.

import { query } from "../api.js";
import { h } from "../dom.js";
import { card, toneOf } from "./basics.js";
import { counted, words } from "./format.js";
import { pager } from "./lists.js";
import { clock, duration, moment } from "./times.js";
import { failure, value } from "./values.js";

const EVENTS = 100;
const EARLIER = "began earlier";
const ENDS = ["succeeded", "failed", "cancelled"];
const USUAL_OUTCOMES = ["joined", "signalled", "elapsed"];
const LEASE_ENDS = { suspended: "active", released: "released", lease_expired: "lost", attempt_failed: "failed" };
const TYPES = [
  ...ENDS, ...Object.keys(LEASE_ENDS), "spawned", "admitted", "queued", "claimed", "step_completed", "step_failed",
  "step_input_recorded", "outcome_kept", "batch_spawned", "wait_started", "wait_resolved", "call_abandoned",
  "continued", "debounced", "moved", "paused", "resumed",
].map((name) => `job.${name}`);

function waitLabel({ kind, name, key, join }) {
  if (join) return `Wait for ${counted(Object.keys(join.dependencies).length, "job")}`;
  if (kind === "signal") return name ? `Signal: ${name}` : "Signal";
  if (kind === "sleep") return `Sleep: ${key}`;
  if (kind === "delay") return "Wait for its start";
  if (kind === "budget") return "Wait for a budget";
  if (kind === "retry") return key ? `Back off: ${key}` : "Back off";
  return `Wait for ${kind === "tree" ? "a tree" : "other jobs"}`;
}

/** The key tells apart waits that have the same label. */
function waitSpan(body) {
  const isInLabel = ["sleep", "retry"].includes(body.kind) || body.key === body.name;
  return { label: waitLabel(body), status: "waiting", isWait: true, key: body.key, aside: !isInLabel && body.key };
}

/**
 * Turns events into bars. At most one bar is open in each series: the queue, the lease, the pause,
 * the batch's slot, and each wait.
 */
function spansOf(events) {
  const spans = [];
  const open = new Map();
  const inputs = new Map();
  const start = Date.parse(events[0]?.at);
  let previous = start;
  for (const { type, at, position, version, body: given, isContinued } of events) {
    const [name, time, body] = [type.slice("job.".length), Date.parse(at), given ?? {}];
    const add = (span) => spans[spans.push({ id: `${position} ${span.label}`, from: time, ...span }) - 1];
    const begin = (series, span) => open.set(series, add(span));
    const end = (series, more = {}) => {
      if (open.has(series)) Object.assign(open.get(series), { to: time, ...more });
      open.delete(series);
    };
    const enqueue = () => begin("queue", { label: "In the queue", status: "queued" });
    const stepId = JSON.stringify([body.key, body.version]);
    // If the worker has not reported how long a step took, assume that it began at the previous event.
    const began = body.ran_us == null ? previous : Math.max(open.get("lease")?.from ?? start, time - Math.floor(body.ran_us / 1000));
    const step = (status, note, outcome = null, from = began) => {
      const input = inputs.get(stepId);
      const detail = input ? h("div", h("p.quiet", "Input"), input(), outcome && [h("p.quiet", "Outcome"), outcome]) : outcome;
      add({ label: body.key, status, note, detail, isStep: true, from, to: time });
    };
    const milestone = (label, detail = null) => add({ label, detail, isMilestone: true, to: time });
    const tries = body.attempt > 1 || name === "step_failed" ? `attempt ${body.attempt}` : null;

    if (ENDS.includes(name)) {
      for (const [series, { isWait }] of open) end(series, { status: isWait && name === "succeeded" ? "abandoned" : name });
    } else if (Object.hasOwn(LEASE_ENDS, name)) {
      end("lease", { status: LEASE_ENDS[name], detail: failure(body.error) });
      if (name === "released" || name === "lease_expired") enqueue();
    } else if (name === "spawned") {
      if (body.join) begin(version, waitSpan(body));
      if (body.held) begin("slot", { label: "Wait for room in its batch", status: "waiting" });
      if (!body.join && !body.held && !body.start_at) enqueue();
    } else if (name === "claimed") {
      if (open.get("queue")?.from === time) spans.splice(spans.indexOf(open.get("queue")), 1);
      end("queue");
      const label = `On a worker (claim ${body.number})`;
      begin("lease", { label, status: "running", title: body.worker_id, isWork: true, note: isContinued && EARLIER });
    } else if (name === "wait_resolved") {
      const series = body.asked_version;
      if (!open.has(series)) begin(series, { ...waitSpan(body), from: start, note: EARLIER });
      if (body.kind === "delay") end(series);
      else if (body.outcome === "abandoned") end(series, { status: "abandoned" });
      else end(series, USUAL_OUTCOMES.includes(body.outcome) ? {} : { note: body.outcome });
    } else if (name === "call_abandoned") {
      // An open wait already has a bar, which the next event ends. For other calls the start is unknown.
      const hasBar = body.call === "wait" && [...open.values()].some((span) => span.isWait && span.key === body.key);
      if (!hasBar) step("abandoned", body.call !== "step" && body.call, null, time);
    } else if (name === "continued") {
      end("lease", { status: "active" });
      inputs.clear();
      milestone(`Round ${body.round}: continued as new`, value({ ...body, position }, "input"));
    } else if (name === "queued") enqueue();
    else if (name === "admitted") end("slot");
    else if (name === "step_input_recorded") inputs.set(stepId, () => value({ ...body, position }, "input"));
    else if (name === "step_completed") step("completed", tries, value({ ...body, position }, "output"));
    else if (name === "step_failed") step("failed", tries, failure(body.error));
    else if (name === "outcome_kept") step("kept", "kept", value({ ...body, position }, "value"));
    else if (name === "batch_spawned") step("completed", `spawned ${counted(body.size, "job")}`);
    else if (name === "wait_started") begin(version, waitSpan(body));
    else if (name === "debounced") milestone("A later spawn replaced the input", value({ ...body, position }, "input"));
    else if (name === "moved") milestone(`Moved to version ${body.handler_version}`);
    else if (name === "paused") begin("pause", { label: "Paused", status: "paused" });
    else if (name === "resumed") end("pause");
    previous = time;
  }
  return spans;
}

/** Maps times to positions from 0 to 100. Long waits are shortened, so that the work stays visible. */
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
    length += drawn;
    places.set(to, length);
  }
  return { place: (time) => (100 * places.get(time)) / (length || 1), shortened };
}

function row(span, { place, shortened }, edge) {
  const to = span.to ?? edge;
  const ms = Math.max(0, to - span.from);
  const style = `left:${place(span.from)}%; width:${Math.max(0, place(to) - place(span.from))}%`;
  const isShortened = shortened.some((time) => span.from < time && time <= to);
  const classes = [toneOf(span.status), !span.to && "open", isShortened && "shortened"].filter(Boolean).join(" ");
  const isNotable = ["failed", "lost", "released", "cancelled", "abandoned"].includes(span.status);
  const remarks = [span.note, isNotable && span.status].filter(Boolean).map(words);
  const note = [span.aside, ...remarks].filter(Boolean).join(", ");
  const isInstant = span.isMilestone || (span.isStep && span.status === "abandoned");
  const line = [
    h("span.label", { title: span.title ?? `${span.label} ${note}`.trim() }, span.label, h("span.quiet", ` ${note}`)),
    h("span.track", h("span.bar", { style, class: classes })),
    h("span.began.quiet", span.note !== EARLIER && moment(new Date(span.from).toISOString())),
    h("span.figure.quiet", !isInstant && duration(ms)),
  ];
  const props = { "data-key": span.id, class: span.isMilestone ? "milestone" : span.isStep && "step" };
  if (!span.detail) return h("li", props, h("div.span", line));
  return h("li", props, h("details", h("summary.span", line), span.detail));
}

/** Finds the claim that was already running at a page's first event, so that it is drawn too. */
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
