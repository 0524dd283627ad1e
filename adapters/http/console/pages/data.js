// Erasing work, holding it against erasure, and retiring it after a time.

import { command, invalid, query, Refusal } from "../api.js";
import { h } from "../dom.js";
import { ask, asking, form } from "../parts/actions.js";
import { badge, card, choice, columns, empty, heading, input, TAGS } from "../parts/basics.js";
import { counted, coverage, number, quoted, readTags, words } from "../parts/format.js";
import { pager, table } from "../parts/lists.js";
import { moment } from "../parts/times.js";

const KINDS = { job_id: "A job", tree_id: "A tree", task_id: "A task", thread_id: "A thread", contact_id: "A contact of that owner" };
const COPIES_SHOWN = 20;

function amount({ events, counts }) {
  const things = Object.entries(counts).map(([plural, count]) => counted(count, words(plural).replace(/s$/, "")));
  return `${counted(events, "event")}${things.length ? ` (${things.join(", ")})` : ""}`;
}

const selectorInputs = () => [
  input("Tags", "tags", TAGS), input("Owner", "owner"), h("div.pair", choice("Or one thing", "kind", KINDS), input("Its id", "id")),
  input("Reason, which stays in the log and must name nobody", "reason", { required: true }),
];

const selection = ({ tags, owner, kind, id, reason }) => ({ tags: readTags(tags), owner, [kind]: id, reason });

function markingId(error) {
  throw Object.hasOwn(KINDS, error.field) ? invalid("id", error.message) : error;
}

function previewOf({ events, counts, cancelled, copies, holds }) {
  const listed = copies.slice(0, COPIES_SHOWN).map((copy) => h("li", h("code", copy)));
  return [
    h("p", events ? `This would erase ${amount({ events, counts })}. It cannot be undone.` : "This selects nothing."),
    cancelled > 0 && h("p", `It would first cancel what is still live: ${number(cancelled)}.`),
    copies.length > 0 && h("div", "These stay, and may hold copies:", h("ol", listed), copies.length > listed.length && "and more."),
    holds.map((hold_id) => h("p.notice.bad", "The legal hold ", h("code", hold_id), " stands in the way.")),
  ];
}

/** An erasure always begins as a dry run. What is typed here can name a person, so it stays out of the URL. */
function eraseCard() {
  const preview = async (values, _, element) => {
    const fields = selection(values);
    const dryRun = await command("data.erase", { ...fields, dry_run: true }).catch(markingId);
    const erase = async (__, send) => {
      const erasure = await send("data.erase", fields);
      element.reset();
      return erasure.events ? `Erasure ${erasure.erasure_id} has taken ${amount(erasure)}.` : "Nothing was left to erase.";
    };
    const confirm = dryRun.events > 0 && !dryRun.holds.length && h("button.danger", "Erase for good");
    ask(element, `Erase ${coverage(fields)}?`, previewOf(dryRun), confirm, erase);
  };
  return card("Erase", form({ class: "stack padded" }, preview, selectorInputs(), h("div.actions", h("button.primary", "Preview"))));
}

function erasuresCard(page) {
  const rows = table(page.items, "erasure_id", {
    Erasure: (one) => h("div.lead", h("span", `${one.erasure_id}: ${one.reason}`), h("span.quiet", one.retention ? "by retention" : `by ${one.requested_by}`)),
    Status: (one) => [badge(one.status), one.status === "deleting" && ` ${number(one.done)} of ${number(one.total)}`],
    Takes: (one) => h("span.wrapped", amount(one)),
    Begun: (one) => moment(one.begun_at),
  }, empty("Nothing has been erased"));
  return card("Erasures", [rows, pager(page, "erasures")]);
}

function holdsCard(page, me) {
  const set = async (values, send) => {
    await send("hold.set", selection(values)).catch(markingId);
    return `A hold is on ${coverage(selection(values))}.`;
  };
  const release = (hold) => {
    const work = (_, send) => send("hold.release", { hold_id: hold.hold_id }).then(() => `The hold on ${coverage(hold)} is released.`);
    const warning = () => h("p", `It was set for ${quoted(hold.reason)}. Retention may then take this work at once.`);
    return asking("Release", `Release the hold on ${coverage(hold)}?`, warning, work);
  };
  const rows = table(page.items, "hold_id", {
    On: (hold) => h("div.lead", h("span", coverage(hold)), h("span.quiet", hold.hold_id)),
    Reason: (hold) => h("span.wrapped", hold.reason),
    Set: (hold) => [hold.set_by, " · ", moment(hold.set_at)],
    "~Actions#": (hold) => me.has("admin") && release(hold),
  }, empty("No legal holds", "A hold keeps work from erasure and from retention."));
  const add = me.has("eraser") && asking("Set a hold", "Set a legal hold", selectorInputs, set, { isDanger: false });
  return card("Legal holds", [rows, pager(page, "holds", ["First", "Next"])], add);
}

function retentionCard(page, me) {
  const set = async ({ tags, owner, handler, days }, send) => {
    const policy = { tags: readTags(tags), owner, handler, days: Number(days) };
    await send("retention.set", policy);
    return `Retention is ${counted(policy.days, "day")} for ${coverage(policy)}.`;
  };
  const inputs = () => [
    h("p", "Work that has been finished or idle for this long is forgotten for good, and old work goes at once. " +
      "With no tags, owner or handler, this is for all work that no other policy covers."),
    input("Days", "days", { type: "number", min: 0, step: "any", required: true }),
    input("Tags", "tags", TAGS), input("Owner", "owner"), input("Handler", "handler"),
  ];
  const remove = (policy) => {
    const work = (_, send) => send("retention.remove", { policy_id: policy.policy_id }).then(() => `The policy for ${coverage(policy)} is removed.`);
    const warning = () => h("p", "If a shorter policy covers this work too, that one then applies.");
    return asking("Remove", `Remove the policy for ${coverage(policy)}?`, warning, work);
  };
  const rows = table(page.items, "policy_id", {
    For: (policy) => h("span.wrapped", coverage(policy)),
    "Kept for": (policy) => counted(policy.days, "day"),
    Set: (policy) => [policy.set_by, " · ", moment(policy.set_at)],
    "~Actions#": (policy) => me.has("eraser") && remove(policy),
  }, empty("No policies", "Without one, all work is kept."));
  const add = me.has("eraser") && asking("Set a policy", "Set a retention policy", inputs, set);
  return card("Retention", [rows, pager(page, "policies", ["First", "Next"])], add);
}

export async function dataPage({ params, me }) {
  if (!me.has("eraser") && !me.has("auditor")) throw new Refusal({ code: "forbidden", message: "This page is for erasers and auditors." });
  const [erasures, holds, policies] = await Promise.all([
    query("erasure.list", { cursor: params.erasures, limit: 10 }),
    query("hold.list", { cursor: params.holds, limit: 20 }),
    query("retention.list", { cursor: params.policies, limit: 20 }),
  ]);
  return {
    title: "Data",
    watch: {},
    redrawMs: erasures.items.some((one) => one.status !== "finished") ? 1000 : 5000,
    body: [
      heading({ title: "Data", about: "What is erased, what is held, and how long the rest is kept" }),
      columns([erasuresCard(erasures), holdsCard(holds, me), retentionCard(policies, me)], me.has("eraser") && eraseCard()),
    ],
  };
}
