import { query } from "../api.js";
import { h } from "../dom.js";
import { pauseOrResume, sending } from "../parts/actions.js";
import { card, columns, empty, facts, heading, idLink, statusOf, tags } from "../parts/basics.js";
import { moment, took } from "../parts/format.js";
import { failure } from "../parts/values.js";
import { ledgerCard, usageCard } from "../parts/work.js";
import { href } from "../place.js";

export async function runPage({ id: run_key, params, me }) {
  const [run, ledger, usage] = await Promise.all([
    query("run.get", { run_key }), ledgerCard({ run_key }, params), usageCard({ run_key }),
  ]);
  const warning = "This cancels all of its work. The task stays as it is.";
  const actions = [
    h("a.button", { href: href("history", null, { run_key }) }, "History"),
    run.state === "running" && me.mayChange(run) && [
      pauseOrResume("run", run.paused, { run_key }),
      sending("Stop run", "run.stop", { run_key }, "Stopped.", { warning }),
    ],
    h("a.button.primary", { href: run.tree_id ? href("trees", run.tree_id) : href("jobs", run.job_id) },
      run.tree_id ? "Open its tree" : "Open its job"),
  ];
  const result = failure(run.error) ?? (run.result_summary && h("p.prose.padded", run.result_summary));
  const details = facts({
    Task: idLink("tasks", run.task_id),
    Source: run.source_type,
    Lane: run.execution_mode,
    Due: moment(run.scheduled_for),
    Message: run.medium && `${run.medium} ${run.source_ref}`,
    From: run.contact_id,
    Started: moment(run.started_at),
    Took: took(run.started_at, run.ended_at),
    Tags: tags(run.tags, "history"),
  });
  const title = `${run.name}, run ${run.instance_id}`;
  return {
    title,
    watch: { run_key },
    body: [
      heading({ within: "Tasks", title, status: statusOf(run), actions }),
      columns(
        [card("Result", result || empty(run.ended_at ? "It left no summary" : "It is still running")), ledger],
        [card("Details", details), usage]),
    ],
  };
}
