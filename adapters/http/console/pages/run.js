import { query } from "../api.js";
import { h } from "../dom.js";
import { asking, pauseOrResume } from "../parts/actions.js";
import { card, columns, empty, facts, heading, idLink, statusOf, tags } from "../parts/basics.js";
import { quoted } from "../parts/format.js";
import { questionForms, readQuestions } from "../parts/questions.js";
import { ledgerCard } from "../parts/sends.js";
import { moment, took } from "../parts/times.js";
import { failure } from "../parts/values.js";
import { usageCard } from "../parts/work.js";
import { href } from "../place.js";

export async function runPage({ id: run_key, params, me }) {
  const [run, ledger, usage, questions] = await Promise.all([
    query("run.get", { run_key }), ledgerCard({ run_key }, params, me), usageCard({ run_key }), readQuestions({ run_key }, params),
  ]);
  const title = `${run.name}, run ${run.instance_id}`;
  const stop = async (_, send) => {
    const { state } = await send("run.stop", { run_key });
    return state === "cancelled" ? "The run is stopped." : `Nothing was stopped: the run had already ended as ${state}.`;
  };
  const warning = () => h("p", "This cancels all of its work. The task stays as it is.");
  const actions = [
    h("a.button", { href: href("history", null, { run_key }) }, "History"),
    run.state === "running" && me.mayChange(run) && [
      pauseOrResume("run", run.paused, { run_key }),
      asking("Stop run", `Stop ${quoted(title)}?`, warning, stop),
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
  return {
    title,
    watch: { run_key },
    body: [
      heading({ within: "Tasks", title, status: statusOf(run), actions }),
      questionForms(questions),
      columns(
        [card("Result", result || empty(run.ended_at ? "It left no summary" : "It is still running")), ledger],
        [card("Details", details), usage]),
    ],
  };
}
