import { command, query } from "../api.js";
import { h } from "../dom.js";
import { action, sending } from "../parts/actions.js";
import { badge, card, columns, empty, facts, heading, table } from "../parts/basics.js";
import { counted, moment, number } from "../parts/format.js";
import { failure } from "../parts/values.js";
import { changed, go } from "../place.js";

const PROGRESS_MS = 200;
const verdict = (isGood, ...text) => h("p.notice", { class: isGood ? "good" : "bad", role: "status" }, text);

// For each URL parameter that holds an operation's id: its command, and how to describe its result.
const OPERATIONS = {
  rebuild: ["projections.rebuild", ({ position }) => verdict(true, `Rebuilt up to position ${number(position)}.`)],
  compare: ["projections.verify", ({ ok, difference_count }) => ok
    ? verdict(true, "Every row equals a fresh rebuild.")
    : verdict(false, `A fresh rebuild differs in ${counted(difference_count, "row")}. Rebuild to mend that.`)],
  verify: ["audit.verify", ({ ok, events, commits, fault }) => ok
    ? verdict(true, `The chain is intact: ${counted(events, "event")} in ${counted(commits, "commit")}.`)
    : verdict(false, `The chain fails at position ${number(fault.position)}: ${fault.message}`)],
};

function starter(label, param, fields = {}) {
  const start = async () => go(changed({ [param]: (await command(OPERATIONS[param][0], fields)).operation_id }));
  return action(label, start);
}

async function operation(param, params) {
  if (!params[param]) return {};
  const { status, done, total, result, error } = await query("operation.get", { operation_id: params[param] })
    .catch((refusal) => ({ status: "failed", error: refusal }));
  if (status !== "running") return { view: failure(error) ?? OPERATIONS[param][1](result) };
  const bar = h("progress", { max: total || 1, value: done, "aria-label": "Progress" });
  return { isRunning: true, view: h("div.notice.line", bar, `${number(done)} of ${number(total)}`) };
}

function projectionsCard({ items }, me, progress) {
  const state = (one) => (one.error ? "failed" : one.rebuilding != null ? "rebuilding" : one.lag ? "active" : "current");
  const rows = table(items, {
    Projection: (one) => h("div.lead", h("span", one.name), one.error && h("span.problem", one.error)),
    State: (one) => badge(state(one)),
    "Position#": (one) => number(one.position),
    "Lag#": (one) => number(one.lag),
    "#": (one) => me.has("admin") && starter("Rebuild", "rebuild", { names: [one.name] }),
  });
  const all = h("div.actions", starter("Compare with the log", "compare"), me.has("admin") && starter("Rebuild all", "rebuild"));
  return card("Projections", h("div.dense", progress, rows), all);
}

function logCard(head, progress) {
  const sealed = facts({
    Position: number(head.position),
    Commits: number(head.commit),
    Sealed: moment(head.at),
    Head: h("code", head.head),
  });
  return card("The log", [progress, sealed], starter("Verify the log", "verify"));
}

function tokensCard({ items }) {
  const warning = "Whoever uses it is signed out at once, even if that is you.";
  return card("Tokens", table(items, {
    Name: (token) => token.name,
    Principal: (token) => token.principal,
    Created: (token) => moment(token.created_at),
    Expires: (token) => moment(token.expires_at) ?? "never",
    "#": ({ token_id }) => sending("Revoke", "token.revoke", { token_id }, "Revoked.", { warning }),
  }));
}

function parkedCard({ items }) {
  return items.length > 0 && card("Parked after crashing", table(items, {
    What: (one) => `A ${one.kind} of ${one.stream}`,
    Error: (one) => h("span.clipped.problem", one.error),
    "#": ({ parked_id }) => sending("Run again", "parked.retry", { parked_id }, "It has been run again."),
  }));
}

export async function systemPage({ params, me }) {
  const audits = me.has("auditor");
  const [tokens, projections, head, parked, ...operations] = await Promise.all([
    query("token.list", { limit: 1000 }),
    audits && query("projections.status"),
    audits && query("audit.head"),
    me.has("admin") && query("parked.list"),
    ...Object.keys(OPERATIONS).map((param) => operation(param, params)),
  ]);
  const [rebuild, compare, verify] = operations.map((one) => one.view);
  const closed = card("The log", empty("This is for auditors", "They can verify the log and its projections."));
  return {
    title: "System",
    watch: {},
    redrawMs: operations.some((one) => one.isRunning) ? PROGRESS_MS : 5000,
    body: [
      heading({ title: "System", about: "The log, its projections, and who can reach them over HTTP" }),
      columns(
        [parked && parkedCard(parked), audits && projectionsCard(projections, me, [rebuild, compare]), tokensCard(tokens)],
        audits ? logCard(head, verify) : closed),
    ],
  };
}
