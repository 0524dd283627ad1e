// Times and durations as text. A time is in the browser's zone, unless it names another.

import { h } from "../dom.js";

export const LOCAL_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @type {[string, number][]} */
const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];

export function duration(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ["ms", 1];
  return `${Number((ms / size).toFixed(ms / size < 10 && size > 1 ? 1 : 0))} ${unit}`;
}

export function took(from, to) {
  return from && to ? duration(Date.parse(to) - Date.parse(from)) : null;
}

/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const TODAY = new Intl.DateTimeFormat(undefined, CLOCK);
const OTHER_DAY = new Intl.DateTimeFormat(undefined, { ...CLOCK, month: "short", day: "numeric" });
const OTHER_YEAR = new Intl.DateTimeFormat(undefined, { ...CLOCK, year: "numeric", month: "short", day: "numeric" });

export function clock(time) {
  const [date, now] = [new Date(time), new Date()];
  if (date.toDateString() === now.toDateString()) return TODAY.format(date);
  return (date.getFullYear() === now.getFullYear() ? OTHER_DAY : OTHER_YEAR).format(date);
}

export function moment(time) {
  return time && h("time", { datetime: time, title: time }, clock(time));
}

/** The day and the time in a zone, which it names. */
export function inZone(time, timeZone) {
  const date = new Date(time);
  const [year, second] = [date.getFullYear() !== new Date().getFullYear(), date.getSeconds() > 0];
  return date.toLocaleString(undefined, {
    ...CLOCK, timeZone, timeZoneName: "short", weekday: "short", month: "short", day: "numeric",
    year: year ? "numeric" : undefined, second: second ? "2-digit" : undefined,
  });
}

/** A coming time in its own zone. Below it is how soon that is, and the browser's time if it differs. */
export function upcoming(time, zone) {
  const [own, ms] = [inZone(time, zone), Date.parse(time) - Date.now()];
  const isLocal = own === inZone(time, LOCAL_ZONE);
  const notes = [ms > 0 ? `in ${duration(ms)}` : "due now", !isLocal && `${clock(time)} your time`];
  return h("span.when", h("time", { datetime: time }, own), h("span.quiet", notes.filter(Boolean).join(" · ")));
}
