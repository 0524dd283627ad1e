// Numbers, times and values as short text.

import { h } from "../dom.js";

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");
export const shortId = (id) => id.slice(0, 8);
export const jobName = (job) => job.title?.trim() || job.handler?.replace(/^tool:/, "") || "A job";

export function cut(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

export function brief(value, length = 120) {
  return cut(typeof value === "string" ? value : (JSON.stringify(value) ?? ""), length);
}

const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["min", 60_000], ["s", 1000]];

export function duration(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ["ms", 1];
  return `${Number((ms / size).toFixed(ms / size < 10 && size > 1 ? 1 : 0))} ${unit}`;
}

export function took(from, to) {
  return from && to ? duration(Date.parse(to) - Date.parse(from)) : null;
}

const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const TODAY = new Intl.DateTimeFormat(undefined, CLOCK);
const OTHER_DAY = new Intl.DateTimeFormat(undefined, { ...CLOCK, month: "short", day: "numeric" });
const FULL = { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" };
const OTHER_YEAR = new Intl.DateTimeFormat(undefined, FULL);

/** Formats a time in the browser's time zone. */
export function clock(time) {
  const [date, now] = [new Date(time), new Date()];
  if (date.toDateString() === now.toDateString()) return TODAY.format(date);
  return (date.getFullYear() === now.getFullYear() ? OTHER_DAY : OTHER_YEAR).format(date);
}

export function moment(time) {
  return time && h("time", { datetime: time, title: time }, clock(time));
}

export function upcoming(time) {
  if (!time) return null;
  const ms = Date.parse(time) - Date.now();
  return [moment(time), h("span.quiet", ms > 0 ? ` in ${duration(ms)}` : " overdue")];
}

/** Writes a tag in the form that `readTags` reads. */
export function writeTag(pair) {
  return pair.map((text) => text.replace(/[,=%]|^ | $/g, encodeURIComponent)).join("=");
}

/** Tags as people type them: `customer=acme, region=eu`. In a tag, a comma is %2C. */
export function readTags(text) {
  const pairs = (text ?? "").split(",").filter((pair) => pair.trim()).map((pair) => {
    const [name, ...value] = pair.split("=");
    return [name, value.join("=")].map((part) => part.trim().replace(/%(2C|3D|25|20)/gi, (code) => decodeURIComponent(code)));
  });
  return pairs.length ? Object.fromEntries(pairs) : undefined;
}
