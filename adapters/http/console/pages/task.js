import { command, orNull, query, Refusal } from "../api.js";
import { h } from "../dom.js";
import { action, pauseOrResume, sending } from "../parts/actions.js";
import { badge, card, columns, empty, facts, heading, pager, statusOf, table, tags } from "../parts/basics.js";
import { counted, moment, upcoming, words } from "../parts/format.js";
import { rewind } from "../parts/rewind.js";
import { value } from "../parts/values.js";
import { firesWhen, ledgerCard, runsTable, usageCard } from "../parts/work.js";
import { go, href, position } from "../place.js";

const ARMED = ["scheduled", "triggerable", "active"];

function actions({ task_id, instance_id, paused, status }) {
  const run = async () => {
    go(href("runs", (await command("task.execute", { task_id })).run_key));
    return "Started a run.";
  };
  const warning = "It will not fire again. Runs that are under way go on.";
  return ARMED.includes(status) && [
    pauseOrResume("task", paused, { task_id }),
    sending("Cancel task", "task.cancel", { task_id }, "Cancelled.", { warning }),
    !paused && instance_id !== null && action("Run now", run, { primary: true }),
  ];
}

function definition(task) {
  const skip = task.last_skip;
  return card("Definition", facts({
    Id: h("code", task.task_id),
    Fires: firesWhen(task),
    Zone: task.timezone,
    Next: moment(task.next_due_at),
    Runs: task.entrypoint ? h("code", task.entrypoint) : `an agent, from ${task.entry_node ?? "its entry node"}`,
    Priority: task.priority,
    "If missed": task.missed,
    Overlap: task.overlap,
    Deadline: moment(task.deadline),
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
  return card("Next firings", times.length ? h("ol.rows", times.map((time) => h("li", upcoming(time)))) : none);
}

async function activity(task_id, params) {
  const newest = { task_id, newest_first: true, limit: 10 };
  const [runs, instances, ledger] = await Promise.all([
    query("run.list", { ...newest, cursor: params.runs }),
    query("task.instances", { ...newest, cursor: params.instances }),
    ledgerCard({ task_id }, params),
  ]);
  const rows = table(instances.items, {
    Instance: (one) => (one.run_key ? h("a", { href: href("runs", one.run_key) }, one.instance_id) : one.instance_id),
    Status: statusOf,
    Due: (one) => moment(one.start_at),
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
  const [slider, happened, next, usage] = await Promise.all([
    rewind({ task_id }, at), ...(isNow ? [activity(task_id, params), firings(task), usageCard({ task_id })] : []),
  ]);
  const input = (task.input != null || task.input_blob) && card("Input", value(task, "input"));
  return {
    title: task.name,
    watch: isNow && { task_id },
    redrawMs: isNow && 30_000,
    body: [
      heading({ within: "Tasks", title: task.name, status, about: task.description, actions: isNow && me.mayChange(task) && actions(task) }),
      slider,
      isNow
        ? columns(happened, [next, definition(task), certification(task), input, usage])
        : columns(definition(task), [certification(task), input]),
    ],
  };
}
