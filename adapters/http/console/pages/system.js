import { query } from "../api.js";
import { h } from "../dom.js";
import { action, asking } from "../parts/actions.js";
import { badge, card, columns, empty, facts, heading } from "../parts/basics.js";
import { counted, number, quoted } from "../parts/format.js";
import { pager, table } from "../parts/lists.js";
import { moment } from "../parts/times.js";
import { failure } from "../parts/values.js";
import { changed, goingOn } from "../place.js";

const PROGRESS_MS = 200;
const verdict = (isGood, ...text) => h("p.notice", { class: isGood ? "good" : "bad", role: "status" }, text);

function reach(position, head) {
  const later = head.position - position;
  return `up to position ${number(position)}.${later > 0 ? ` The log has grown by ${counted(later, "event")} since.` : ""}`;
}

const rebuilt = ({ position }, target) => verdict(true, `Rebuilt ${target} up to position ${number(position)}.`);

function compared({ ok, position, difference_count }, target, head) {
  const finding = ok ? "every row equals a fresh rebuild" : `a fresh rebuild differs in ${counted(difference_count, "row")}`;
  return verdict(ok, `In ${target}, ${finding}, ${reach(position, head)}`, !ok && " Rebuild to mend that.");
}

function verified({ ok, events, commits, fault, head: reached }, _, head) {
  if (!ok) return verdict(false, `The log's chain fails at position ${number(fault.position)}: ${fault.message}`);
  const size = `${counted(events, "event")} in ${counted(commits, "commit")}`;
  return verdict(true, `The log's chain is intact, with ${size}, ${reach(Number(reached.split(":")[1]), head)}`);
}

// For each URL parameter that holds an operation's id, and after that its projection: how it starts and ends.
const OPERATIONS = {
  rebuild: { name: "projections.rebuild", describe: rebuilt, replaces: "compare" },
  compare: { name: "projections.verify", describe: compared, replaces: "rebuild" },
  verify: { name: "audit.verify", describe: verified, replaces: "verify" },
};

function starter(label, param, projection = null) {
  const { name, replaces } = OPERATIONS[param];
  return action(label, async (send) => {
    const go = goingOn();
    const { operation_id } = await send(name, projection ? { names: [projection] } : {});
    go(changed({ [replaces]: null, [param]: [operation_id, projection].filter(Boolean).join(" ") }));
  });
}

async function operation(param, params, head) {
  if (!params[param]) return {};
  const [operation_id, projection] = params[param].split(" ");
  const target = param === "verify" ? "the log" : projection ? `the projection ${projection}` : "all projections";
  const { status, done, total, result, error } = await query("operation.get", { operation_id })
    .catch((refusal) => ({ status: "failed", error: refusal }));
  if (error) return { view: failure({ code: error.code, message: `Could not ${param} ${target}: ${error.message}` }) };
  if (status !== "running") return { view: OPERATIONS[param].describe(result, target, head) };
  const bar = h("progress", { max: total || 1, value: done, "aria-label": "Progress" });
  return { isRunning: true, view: h("div.notice.line", `Working on ${target}`, bar, `${number(done)} of ${number(total)}`) };
}

function projectionsCard({ items }, me, progress) {
  const state = (one) => (one.error ? "failed" : one.rebuilding != null ? "rebuilding" : one.lag ? "active" : "current");
  const rows = table(items, "name", {
    Projection: (one) => h("div.lead", h("span", one.name), one.error && h("span.problem", one.error)),
    State: (one) => badge(state(one)),
    "Position#": (one) => number(one.position),
    "Lag#": (one) => number(one.lag),
    "~Actions#": ({ name }) => h("div.actions", starter("Compare", "compare", name), me.has("admin") && starter("Rebuild", "rebuild", name)),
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

function tokensCard(page, me) {
  const revoke = ({ token_id, name, principal }) => {
    const work = (_, send) => send("token.revoke", { token_id }).then(() => `Revoked ${quoted(name)}.`);
    const warning = () => h("p", "Whoever uses it, or a token that was added with it, is signed out at once, even if that is you.");
    return me.mayChange({ owner: principal }) && asking("Revoke", `Revoke the token ${quoted(name)} of ${principal}?`, warning, work);
  };
  const rows = table(page.items, "token_id", {
    Name: (token) => h("span.wrapped", token.name),
    Principal: (token) => token.principal,
    Created: (token) => moment(token.created_at),
    Expires: (token) => moment(token.expires_at) ?? "never",
    "~Actions#": revoke,
  });
  return card("Tokens", [rows, pager(page, "tokens", ["First", "Next"])]);
}

function parkedCard(page) {
  const retry = ({ parked_id }) => async (send) => {
    await send("parked.retry", { parked_id });
    return "It is no longer parked. If it crashes again, it comes back here.";
  };
  const rows = table(page.items, "parked_id", {
    What: (one) => h("span.wrapped", `A ${one.kind} of ${one.stream}`),
    Error: (one) => h("span.clipped.problem", one.error),
    "~Actions#": (one) => action("Run again", retry(one)),
  });
  return page.items.length > 0 && card("Parked after crashing", [rows, pager(page, "parked", ["First", "Next"])]);
}

export async function systemPage({ params, me }) {
  const audits = me.has("auditor");
  const [tokens, projections, head, parked] = await Promise.all([
    query("token.list", { cursor: params.tokens }),
    audits && query("projections.status"),
    audits && query("audit.head"),
    me.has("admin") && query("parked.list", { cursor: params.parked }),
  ]);
  const operations = await Promise.all(Object.keys(audits ? OPERATIONS : {}).map((param) => operation(param, params, head)));
  const [rebuild, compare, verify] = operations.map((one) => one.view);
  const closed = card("The log", empty("This is for auditors", "They can verify the log and its projections."));
  return {
    title: "System",
    watch: {},
    redrawMs: operations.some((one) => one.isRunning) ? PROGRESS_MS : 5000,
    body: [
      heading({ title: "System", about: "The log, its projections, and who can reach them over HTTP" }),
      columns(
        [parked && parkedCard(parked), audits && projectionsCard(projections, me, [rebuild, compare]), tokensCard(tokens, me)],
        audits ? logCard(head, verify) : closed),
    ],
  };
}
