import { orNull, query, Refusal } from "../api.js";
import { h } from "../dom.js";
import { action, asking, pauseOrResume } from "../parts/actions.js";
import { badge, card, columns, empty, facts, heading, statusOf, tags } from "../parts/basics.js";
import { counted, quoted, words } from "../parts/format.js";
import { pager, table } from "../parts/lists.js";
import { rewind } from "../parts/rewind.js";
import { firesWhen, isOneOff, nextFiring, zoneOf } from "../parts/schedules.js";
import { ledgerCard } from "../parts/sends.js";
import { inZone, moment } from "../parts/times.js";
import { value } from "../parts/values.js";
import { runsTable, usageCard } from "../parts/work.js";
import { goingOn, href, position } from "../place.js";

const ARMED = ["scheduled", "triggerable"];

async function runButton(task) {
  const { task_id } = task;
  if (task.paused || !ARMED.includes(task.status)) return null;
  if (task.overlap === "skip" && (await query("run.list", { task_id, state: "running", limit: 1 })).items.length) return null;
  const run = async (send) => {
    const go = goingOn();
    const { run_key, instance_id } = await send("task.execute", { task_id });
    go(href("runs", run_key));
    return `Started run ${instance_id}.`;
  };
  if (!isOneOff(task) || !task.next_due_at) return action("Run now", run, { primary: true });
  const warning = () => h("p", `This uses up its one scheduled firing. It will not fire on ${inZone(task.next_due_at, zoneOf(task))}.`);
  return asking("Run now", `Run ${quoted(task.name)} now?`, warning, (_, send) => run(send), { isDanger: false, primary: true });
}

async function actions(task) {
  const { task_id } = task;
  const cancel = async (_, send) => {
    const { status } = await send("task.cancel", { task_id });
    return `It will not fire again. The task is ${status}.`;
  };
  const warning = () => h("p", "It will not fire again. Runs that are under way go on.");
  return ARMED.includes(task.status) && [
    pauseOrResume("task", task.paused, { task_id }),
    asking("Cancel task", `Cancel the task ${quoted(task.name)}?`, warning, cancel),
    await runButton(task),
  ];
}

function definition(task, isNow) {
  const skip = task.last_skip;
  return card("Definition", facts({
    Id: h("code", task.task_id),
    Fires: firesWhen(task),
    Zone: task.schedule || task.repeat ? zoneOf(task) : null,
    Next: isNow || task.paused ? nextFiring(task) : task.next_due_at && inZone(task.next_due_at, zoneOf(task)),
    Runs: task.entrypoint ? h("code", task.entrypoint) : `an agent, from ${task.entry_node ?? "its entry node"}`,
    Priority: task.priority,
    "If missed": task.missed,
    Overlap: task.overlap,
    Deadline: task.deadline && inZone(task.deadline, zoneOf(task)),
    "Last skip": skip && [words(skip.reason), " ", moment(skip.through)],
    Owner: task.owner,
    Updated: moment(task.updated_at),
    Tags: tags(task.tags, "tasks"),
  }));
}

function certification({ execution_mode, offline_basis, review }) {
  return card("Certification", facts({
    Lane: [badge(execution_mode), offline_basis && ` by ${offline_basis}`],
    Review: review ? badge(review.status) : h("span.quiet", "none yet"),
    Left: review?.status === "open" && counted(review.submissions_left, "submission"),
    Reasons: review?.reasons.length > 0 && review.reasons.map((reason) => h("div", words(reason))),
  }));
}

async function firings(task) {
  const fires = task.next_due_at && !task.paused;
  const times = fires ? (await query("task.preview", { task_id: task.task_id, limit: 5 })).items : [];
  const none = empty(task.paused ? "None while it is paused" : "None are scheduled");
  return card("Next firings", times.length ? h("ol.rows", times.map((time) => h("li", nextFiring(task, time)))) : none);
}

async function activity(task, params, me) {
  const { task_id } = task;
  const newest = { task_id, newest_first: true, limit: 10 };
  const [runs, instances, ledger] = await Promise.all([
    query("run.list", { ...newest, cursor: params.runs }),
    query("task.instances", { ...newest, cursor: params.instances }),
    ledgerCard({ task_id }, params, me),
  ]);
  const rows = table(instances.items, "instance_id", {
    Instance: (one) => (one.run_key ? h("a", { href: href("runs", one.run_key) }, one.instance_id) : one.instance_id),
    Status: statusOf,
    Due: (one) => (one.status === "scheduled" ? nextFiring(task, one.start_at) : moment(one.start_at)),
    Note: (one) => h("span.clipped.quiet", one.info),
  }, empty("No instances"));
  return [
    card("Runs", [runsTable(runs.items, { named: false }), pager(runs, "runs")]),
    card("Instances", [rows, pager(instances, "instances")]),
    ledger,
  ];
}

export async function taskPage({ id: task_id, params, me }) {
  const at = position(params.at);
  const present = at === undefined && (await query("task.get", { task_id }).catch(orNull));
  const task = present || (await query("audit.show", { id: task_id, position: at })).task;
  if (!task) throw new Refusal({ code: "not_found", message: "That is not the id of a task." });
  const isNow = Boolean(present);
  const status = present === null ? badge("deleted") : statusOf(task);
  const [slider, happened, next, usage, offered] = await Promise.all([
    rewind({ task_id }, at),
    ...(isNow ? [activity(task, params, me), firings(task), usageCard({ task_id }), me.mayChange(task) && actions(task)] : []),
  ]);
  const input = (task.input != null || task.input_blob) && card("Input", value(task, "input"));
  return {
    title: task.name,
    watch: isNow && { task_id },
    redrawMs: isNow && 30_000,
    body: [
      heading({ within: "Tasks", title: task.name, status, about: task.description, actions: offered }),
      slider,
      isNow
        ? columns(happened, [next, definition(task, true), certification(task), input, usage])
        : columns(definition(task, false), [certification(task), input]),
    ],
  };
}
