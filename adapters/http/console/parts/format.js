// Numbers, names, tags and values as short text.

import { invalid, parse } from "../api.js";

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");
export const shortId = (id) => id.slice(0, 8);
export const jobName = (job) => job.title?.trim() || job.handler?.replace(/^tool:/, "") || "A job";
export const treeName = (tree) => tree.key ?? `Tree ${shortId(tree.tree_id)}`;

/** What to search for, given a name as the console shows it, such as `Tree 1a2b3c4d` or `Digest, run 3`. */
export function searchText(shown) {
  return shown?.replace(/^(?:job|call|tree|node|task|activation|run) +([0-9a-f]{8})$/i, "$1").replace(/, run \d+$|…$/, "") || undefined;
}

export const quoted = (name) => `“${cut(name, 80)}”`;
export const tokensOf = (usage) => usage.input_tokens + usage.output_tokens;

export function dollars(amount) {
  const digits = amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 3 } : {};
  return amount.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/** A cost that leaves out calls with no price says so. */
export function costOf({ cost, calls, unpriced_calls }) {
  if (!unpriced_calls) return dollars(cost);
  return unpriced_calls === calls ? "no price" : `${dollars(cost)}, and ${counted(unpriced_calls, "call")} with no price`;
}

export function cut(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

export function brief(value, length = 120) {
  return cut(typeof value === "string" ? value : (JSON.stringify(value) ?? ""), length);
}

/** Writes a tag in the form that `readTags` reads. */
export function writeTag(pair) {
  return pair.map((text) => text.replace(/[,=%]|^ | $/g, encodeURIComponent)).join("=");
}

export const writeTags = (tags) => Object.entries(tags ?? {}).map(writeTag).join(", ");

/** Tags as people type them: `customer=acme, region=eu`. In a tag, a comma is %2C. */
export function readTags(text) {
  const pairs = (text ?? "").split(",").filter((pair) => pair.trim()).map((pair) => {
    const [name, ...value] = pair.split("=");
    if (!name.trim() || !value.length) throw invalid("tags", `Write a tag as name=value, and not as ${quoted(pair.trim())}.`);
    return [name, value.join("=")].map((part) => part.trim().replace(/%(2C|3D|25|20)/gi, (code) => decodeURIComponent(code)));
  });
  if (new Map(pairs).size < pairs.length) throw invalid("tags", "Give each tag only once.");
  return pairs.length ? Object.fromEntries(pairs) : undefined;
}

/** Reads what was typed into the input `name`. */
export function readJson(name, text) {
  try {
    return parse(text);
  } catch {
    throw invalid(name, "That is not JSON. Text needs double quotes.");
  }
}

/** What a budget, a hold or a policy covers. */
export function coverage(rule) {
  const ids = ["job", "tree", "task", "thread"].map((kind) => rule[`${kind}_id`] && `${kind} ${shortId(rule[`${kind}_id`])}`);
  const others = [
    rule.contact_id && `contact ${rule.contact_id}`, rule.handler && `handler ${rule.handler}`,
    rule.owner && `owner ${rule.owner}`, writeTags(rule.tags),
  ];
  return [...ids, ...others].filter(Boolean).join(", ") || "all work";
}
