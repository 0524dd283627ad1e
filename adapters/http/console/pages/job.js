import { command, query } from "../api.js";
import { h } from "../dom.js";
import { action, pauseOrResume, sending } from "../parts/actions.js";
import { answerForms } from "../parts/answer.js";
import { card, columns, facts, heading, idLink, statusOf, tags } from "../parts/basics.js";
import { jobName, moment, took } from "../parts/format.js";
import { graphCard } from "../parts/graph.js";
import { rewind } from "../parts/rewind.js";
import { timelineCard } from "../parts/timeline.js";
import { failure, value } from "../parts/values.js";
import { ledgerCard, waitList } from "../parts/work.js";
import { go, href, hrefOfStream, position } from "../place.js";

function actions({ job_id, handler, status, paused, ended_at }) {
  if (!ended_at) {
    const warning = "This also cancels everything that it has spawned.";
    return [
      pauseOrResume("job", paused, { job_id }),
      sending("Cancel job", "job.cancel", { job_id }, "Cancelled.", { warning }),
    ];
  }
  const retry = async () => {
    go(href("jobs", (await command("job.retry", { job_id })).job_id));
    return "Started a new job, which keeps the finished steps.";
  };
  const standsAlone = !/^(tool|offline):/.test(handler);
  return status !== "succeeded" && standsAlone && action("Retry", retry, { primary: true });
}

function details(job) {
  const link = (stream) => stream && h("a", { href: hrefOfStream(stream) }, `a ${stream.split("/")[0]}`);
  return facts({
    Id: h("code", job.job_id),
    Handler: [job.handler, job.handler_version && h("span.quiet", ` version ${job.handler_version}`)],
    Key: job.key,
    Owner: job.owner,
    Parent: idLink("jobs", job.parent_id),
    "Retry of": idLink("jobs", job.retry_of),
    Serves: link(job.origin),
    "Part of": job.scope !== job.origin && link(job.scope),
    "Waits for": waitList(job),
    Round: job.round > 0 && job.round,
    Attempt: job.attempt > 1 && job.attempt,
    Created: moment(job.created_at),
    Ended: moment(job.ended_at),
    Took: took(job.started_at, job.ended_at),
    Tags: tags(job.tags, "jobs"),
  });
}

export async function jobPage({ id, params, me }) {
  const at = position(params.at);
  const job = at === undefined
    ? await query("job.get", { job_id: id })
    : (await query("audit.show", { id, position: at })).job;
  const title = jobName(job);
  if (!job.handler) {
    const about = "You may answer this job, and see nothing else of it.";
    return { title, body: [heading({ within: "Jobs", title, status: statusOf(job), about }), answerForms([job], me)] };
  }
  const isNow = at === undefined;
  const [slider, graph, timeline, ledger] = await Promise.all([
    rewind({ job_id: id }, at),
    graphCard(id, params, at),
    timelineCard(id, params, at),
    isNow && ledgerCard({ where: { field: "job_id", value: id } }, params, { evenIfEmpty: false }),
  ]);
  const output = job.status === "succeeded" && card("Output", value(job, "output"));
  return {
    title,
    watch: isNow && { job_id: id },
    redrawMs: isNow && !job.ended_at && 5000,
    body: [
      heading({ within: "Jobs", title, status: statusOf(job), about: job.objective, actions: isNow && me.mayChange(job) && actions(job) }),
      slider,
      failure(job.error),
      isNow && answerForms([job], me),
      graph,
      columns([timeline, ledger], [card("Details", details(job)), card("Input", value(job, "input")), output]),
    ],
  };
}
