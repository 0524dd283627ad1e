// The ledger of `ctx.send_once`, and settling a send whose outcome nobody knows.

import { invalid, query } from "../api.js";
import { h } from "../dom.js";
import { href } from "../place.js";
import { asking } from "./actions.js";
import { card, empty, field, input, rowLink, statusOf } from "./basics.js";
import { brief, quoted, readJson } from "./format.js";
import { pager, table } from "./lists.js";
import { moment } from "./times.js";
import { problemOf } from "./work.js";

export const whatSendsAre = () => ["Each ", h("code", "ctx.send_once"), " is recorded here."];

function settleButtons({ send_id, key }) {
  const check = () => h("p", "Ask the service that was to get it. If its job is still running, the send may be under way.");
  const wentOut = async ({ output }, send) => {
    await send("outbound.settle", { send_id, output: output.trim() ? readJson("output", output) : null });
    return `${quoted(key)} is settled as sent.`;
  };
  const didNot = async ({ error }, send) => {
    if (!error) throw invalid("error", "Say how you know that it did not go out.");
    await send("outbound.settle", { send_id, error: { code: "settled", message: error } });
    return `${quoted(key)} is settled as not sent.`;
  };
  const output = () => [check(), field("What its job gets from it, as JSON (optional)", h("textarea", { name: "output", rows: 2 }))];
  const reason = () => [check(), h("p", "A retry of its job will then send it."), input("Reason", "error")];
  return h("div.actions",
    asking("It went out", `Settle ${quoted(key)} as sent?`, output, wentOut, { isDanger: false }),
    asking("It did not", `Settle ${quoted(key)} as not sent?`, reason, didNot));
}

export function sendsTable(sends, me, whenEmpty) {
  const outcome = (send) => {
    if (send.status === "pending") return me.mayChange(send) && settleButtons(send);
    return problemOf(send) || h("span.clipped.quiet", brief(send.output ?? ""));
  };
  return table(sends, "send_id", {
    Key: (send) => rowLink(href("jobs", send.job_id), send.key, send.recorded_by && `recorded by ${send.recorded_by}`),
    Status: statusOf,
    Outcome: outcome,
    Reserved: (send) => moment(send.reserved_at),
  }, whenEmpty);
}

export async function ledgerCard(filter, params, me, { evenIfEmpty = true } = {}) {
  const page = await query("outbound.list", { ...filter, newest_first: true, limit: 20, cursor: params.sends });
  if (!page.items.length && !evenIfEmpty) return null;
  const sends = sendsTable(page.items, me, empty("Nothing has been sent", whatSendsAre()));
  return card("Outbound ledger", [sends, pager(page, "sends")]);
}
