import { firstItems, query } from "../api.js";
import { h } from "../dom.js";
import { card, empty, heading, tabs } from "../parts/basics.js";
import { budgetsCard } from "../parts/budgets.js";
import { barChart } from "../parts/chart.js";
import { costOf, counted, dollars, number, readTags, tokensOf } from "../parts/format.js";
import { filterChip, filtered, filters, TAG_FILTER, table } from "../parts/lists.js";

const DAY_MS = 86_400_000;
const WINDOWS = { 7: "7 days", 30: "30 days", 90: "90 days" };
const TONES = ["accent", "busy", "ready", "waiting", "bad"];
const MOST_GROUPS = 10_000;
const LISTED_GROUPS = 50;

/** The last days in UTC, as usage counts them. */
function lastDays(count) {
  return Array.from({ length: count }, (_, index) => new Date(Date.now() - (count - 1 - index) * DAY_MS).toISOString().slice(0, 10));
}

/** Returns the groups, largest first, and a series of days for each of the first few and for the rest. */
async function read(params, days, measure) {
  const { model, owner, tree, by_tag } = params;
  const fields = { model, owner, tree_id: tree, tags: readTags(params.tag), since: `${days[0]}T00:00:00Z` };
  const by = by_tag ? `tags.${by_tag}` : params.by === "owner" ? "owner" : "model";
  const perDay = async (only) => {
    const { items } = await query("usage.groups", { ...fields, ...only, group_by: ["day"] });
    const found = new Map(items.map((one) => [one.group.day, measure(one)]));
    return days.map((day) => found.get(day) ?? 0);
  };
  const [total, all, { items, next }] = await Promise.all([
    query("usage.get", fields), perDay({}), firstItems("usage.groups", { ...fields, group_by: [by] }, MOST_GROUPS),
  ]);
  const groups = items.map((one) => ({ ...one, id: JSON.stringify(one.group), name: one.group[by] }));
  groups.sort((a, b) => measure(b) - measure(a) || tokensOf(b) - tokensOf(a));
  const series = await Promise.all(groups.filter(({ name }) => name !== null).slice(0, TONES.length).map(async ({ name }, index) => {
    return { name, tone: TONES[index], values: await perDay(by_tag ? { tags: { ...fields.tags, [by_tag]: name } } : { [by]: name }) };
  }));
  const rest = all.map((sum, day) => Math.max(0, series.reduce((left, { values }) => left - values[day], sum)));
  if (groups.length > series.length) series.push({ name: "all others", tone: "quiet", values: rest });
  return { items: groups, next, total, series, by };
}

export async function spendPage({ params, me }) {
  const days = lastDays(Object.hasOwn(WINDOWS, params.days) ? Number(params.days) : 30);
  const isMoney = params.unit !== "tokens";
  const measure = isMoney ? (usage) => usage.cost : tokensOf;
  const [page, budgets] = await Promise.all([filtered(() => read(params, days, measure)), budgetsCard(params, me)]);
  const { items, total, series, by } = page;
  const toolbar = h("div.toolbar",
    tabs("unit", { cost: "Cost", tokens: "Tokens" }),
    !params.by_tag && tabs("by", { model: "By model", owner: "By owner" }),
    filterChip("tree", "tree"),
    filters({ by_tag: ["By the tag", { placeholder: "name" }], model: ["Model"], owner: ["Owner"], tag: TAG_FILTER }, page));
  const summary = total && `${costOf(total)}; ${number(tokensOf(total))} tokens in ${counted(total.calls, "call")}`;
  const chart = items.length
    ? barChart(`${isMoney ? dollars(total.cost) : counted(tokensOf(total), "token")} in ${days.length} days`, days, series, isMoney)
    : !page.problem && empty("No model was called in this time");
  const groups = table(items.slice(0, LISTED_GROUPS), "id", {
    [by ?? "group"]: ({ name }) => name ?? h("span.quiet", "without this tag"),
    "Calls#": (one) => number(one.calls),
    "Input#": (one) => number(one.input_tokens),
    "Output#": (one) => number(one.output_tokens),
    "Cost#": costOf,
  });
  const among = page.next ? `the first ${number(items.length)}` : number(items.length);
  const more = items.length > LISTED_GROUPS && h("p.padded.quiet", `These are the largest ${LISTED_GROUPS} of ${among}.`);
  const about = `${me.has("auditor") ? "All calls to models" : "Your calls to models, and your teams'"}, by the days of UTC`;
  return {
    title: "Spend",
    watch: {},
    body: [
      heading({ title: "Spend", about, actions: tabs("days", WINDOWS, {}, "30") }),
      card("Over time", [toolbar, chart, groups, more], items.length > 0 && h("strong", summary)),
      budgets,
    ],
  };
}
