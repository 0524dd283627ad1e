// When a task fires, in words.

import { orNull, query } from "../api.js";
import { h } from "../dom.js";
import { href } from "../place.js";
import { card, empty, rowLink } from "./basics.js";
import { counted } from "./format.js";
import { inZone, upcoming } from "./times.js";

export function zoneOf({ timezone, schedule }) {
  const offset = schedule?.start_at.match(/T.*([+-]\d\d:\d\d)$/)?.[1];
  return timezone ?? (offset === "+00:00" ? null : offset) ?? "UTC";
}

/** A time without an offset is already in the task's zone. */
const given = (time, zone) => (/T.*(Z|[+-]\d\d:\d\d)$/.test(time) ? inZone(time, zone) : time.replace("T", " "));

function repeats({ cron, frequency, interval, weekdays, time_of_day, count, until }, zone) {
  const unit = { minutely: "minute", hourly: "hour", daily: "day" }[frequency] ?? frequency?.slice(0, -2);
  const time = time_of_day?.replace(/^(\d\d:\d\d):00$/, "$1");
  const parts = cron
    ? [`cron ${cron}`]
    : ["every", interval > 1 ? counted(interval, unit) : unit, weekdays && `on ${weekdays.join(" ")}`, time && `at ${time}`];
  const ends = [count && `${counted(count, "time")} in all`, until && `until ${given(until, zone)}`];
  return [parts.filter(Boolean).join(" "), ...ends.filter(Boolean)].join(", ");
}

export const isOneOff = ({ schedule, repeat }) => Boolean(schedule) && !repeat?.length;

export function firesWhen(task) {
  const [{ trigger, repeat }, zone] = [task, zoneOf(task)];
  if (trigger) {
    const [from, omitted] = [trigger.from_contact_ids?.join(", "), trigger.omit_contact_ids?.join(", ")];
    return [`on ${trigger.medium}`, from && `from ${from}`, omitted && `except from ${omitted}`].filter(Boolean).join(" ");
  }
  if (repeat?.length) return `${repeat.map((pattern) => repeats(pattern, zone)).join("; ")} (${zone})`;
  return isOneOff(task) ? "once" : "on request";
}

export function nextFiring(task, time = task.next_due_at) {
  return time && (task.paused ? h("span.quiet", "not while it is paused") : upcoming(time, zoneOf(task)));
}

export async function nextFiringsCard() {
  const { items } = await query("activation.list", { soonest: true, limit: 6, stale: true });
  const tasks = await Promise.all(items.map(({ task_id }) => query("task.get", { task_id, stale: true }).catch(orNull)));
  const rows = tasks.filter(Boolean).map((task) => {
    return h("li", { "data-key": task.task_id }, rowLink(href("tasks", task.task_id), task.name), nextFiring(task));
  });
  return card("Next firings", [h("ol.rows", rows), !rows.length && empty("Nothing is scheduled")]);
}
