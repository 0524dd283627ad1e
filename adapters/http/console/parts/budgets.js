// Budgets: how much of each is used, and setting or removing one.

import { invalid, query } from "../api.js";
import { h } from "../dom.js";
import { href } from "../place.js";
import { asking } from "./actions.js";
import { card, choice, empty, input, rowLink, TAGS } from "./basics.js";
import { counted, coverage, dollars, number, readTags, writeTags } from "./format.js";
import { pager, table } from "./lists.js";
import { moment } from "./times.js";

const PERIODS = { day: "a day", month: "a month", total: "in all" };
const WHEN_EXHAUSTED = { fail: "Calls fail", wait: "Calls wait" };

const unitOf = (budget) => (budget.cost == null ? "tokens" : "cost");
const amount = (budget, figure) => (unitOf(budget) === "cost" ? dollars(figure) : `${number(figure)} tokens`);
const limitOf = (budget) => `${amount(budget, budget[unitOf(budget)])} ${PERIODS[budget.per]}`;

/** The browser reads the number, as its user's language writes it. */
const limitInput = (value = null) => input("Limit", "limit", { type: "number", min: 0, step: "any", required: true, value });

async function set(send, fields, unit, { limit, on_exhausted }) {
  const budget = await send("budget.set", { ...fields, [unit]: Number(limit), on_exhausted }).catch((error) => {
    throw error.field === unit ? invalid("limit", error.message) : error;
  });
  return `The budget for ${coverage(budget)} is ${limitOf(budget)}.`;
}

function newButton(me) {
  const content = () => [
    h("p", "It counts from now. Days and months are those of UTC."),
    input("Owner", "owner", { value: me.principal }), input("Tags", "tags", TAGS), input("Or else a tree's id", "tree_id"),
    limitInput(), choice("Unit", "unit", { cost: "US dollars", tokens: "Tokens" }),
    choice("Period", "per", { month: "A month", day: "A day", total: "In all" }), choice("When it is used up", "on_exhausted", WHEN_EXHAUSTED),
  ];
  const work = (values, send) => {
    const { owner, tags, tree_id, per, unit } = values;
    return set(send, { owner: tree_id ? undefined : owner, tags: readTags(tags), tree_id, per }, unit, values);
  };
  return asking("Set a budget", "Set a budget", content, work, { isDanger: false });
}

function buttons(budget, me) {
  const { budget_id, tree_id, owner, tags, per, by_admin } = budget;
  const [name, unit, isAdmin] = [`the budget for ${coverage(budget)}`, unitOf(budget), me.has("admin")];
  const inputs = () => [limitInput(budget[unit]), choice("When it is used up", "on_exhausted", WHEN_EXHAUSTED, budget.on_exhausted)];
  const covers = tree_id ? { tree_id } : { owner, tags: writeTags(tags) ? tags : undefined };
  const change = (values, send) => set(send, { ...covers, per }, unit, values);
  const remove = async (_, send) => `Removed ${counted((await send("budget.remove", { budget_id })).budget_ids.length, "budget")}.`;
  // What an admin sets is a budget of its own, beside any that the owner has set.
  return (isAdmin || (!by_admin && me.mayChange(budget))) && h("div.actions",
    by_admin === isAdmin && asking("Change", `Change ${name}?`, inputs, change, { isDanger: false }),
    asking("Remove", `Remove ${name}?`, () => h("p", `Its limit of ${limitOf(budget)} will no longer hold.`), remove));
}

function use(budget) {
  const limit = budget[unitOf(budget)];
  const notes = [budget.reserved > 0 && `${amount(budget, budget.reserved)} reserved`, budget.waiting > 0 && `${counted(budget.waiting, "call")} waiting`];
  return h("div.lead",
    h("span", amount(budget, budget.spent), h("span.quiet", notes.filter(Boolean).map((note) => `, ${note}`))),
    h("meter", { max: limit, high: 0.9 * limit, optimum: 0, value: budget.spent, "aria-label": "Share that is spent" }));
}

export async function budgetsCard(params, me) {
  const page = await query("budget.list", { cursor: params.budgets, limit: 20 });
  const spend = (budget) => href("spend", null, {
    tree: budget.tree_id, owner: budget.tree_id ? null : budget.owner, tag: writeTags(budget.tags), unit: unitOf(budget),
  });
  const rows = table(page.items, "budget_id", {
    For: (budget) => rowLink(spend(budget), coverage(budget), budget.by_admin && "set by an admin"),
    Limit: (budget) => h("div.lead", h("span", limitOf(budget)), h("span.quiet", `then ${WHEN_EXHAUSTED[budget.on_exhausted].toLowerCase()}`)),
    Spent: use,
    Since: (budget) => moment(budget.since),
    Resets: (budget) => moment(budget.resets_at) ?? "never",
    "~Actions#": (budget) => buttons(budget, me),
  }, empty("No budgets", "A budget limits the tokens or the cost of a tree, an owner or some tags."));
  return card("Budgets", [rows, pager(page, "budgets", ["First", "Next"])], newButton(me));
}
