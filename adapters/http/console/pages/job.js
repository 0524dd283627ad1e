import { orNull, query, Refusal } from "../api.js";
import { h } from "../dom.js";
import { action, asking, pauseOrResume } from "../parts/actions.js";
import { answersCard } from "../parts/answers.js";
import { card, columns, facts, heading, idLink, statusOf, tags } from "../parts/basics.js";
import { counted, jobName, quoted, shortId } from "../parts/format.js";
import { graphCard } from "../parts/graph.js";
import { answeredAt, noteAsked, questionForms, readQuestions } from "../parts/questions.js";
import { rewind } from "../parts/rewind.js";
import { ledgerCard } from "../parts/sends.js";
import { timelineCard } from "../parts/timeline.js";
import { moment, took } from "../parts/times.js";
import { failure, value } from "../parts/values.js";
import { moveButton } from "../parts/versions.js";
import { mayBeRetried, waitList } from "../parts/work.js";
import { goingOn, href, hrefOfStream, position } from "../place.js";

const LIMITS = {
  handler: () => "Its handler already runs as many jobs at once as it may.",
  concurrency_key: (job) => `${counted(job.concurrency_limit, "job")} with the key ${quoted(job.concurrency_key)} may run at once, and that is reached.`,
  running_jobs: (job) => `${job.owner} has reached its quota of running jobs.`,
  handler_rate: () => "Its handler has reached its rate limit.",
  rate_key: (job) => `The key ${quoted(job.rate_key)} has reached its rate limit.`,
};

const named = (job) => `${quoted(jobName(job))} (${shortId(job.job_id)})`;

function actions(job, retriedAs) {
  const { job_id } = job;
  const cancel = async (_, send) => {
    const { status, cancelled_count } = await send("job.cancel", { job_id });
    if (!cancelled_count) return `Nothing was cancelled: the job had already ended as ${status}.`;
    if (status === "cancelled") return `Cancelled ${counted(cancelled_count, "job")}.`;
    return `The job had already ended as ${status}. Cancelled ${counted(cancelled_count, "job")} that it had spawned.`;
  };
  const retry = async (send) => {
    const go = goingOn();
    const started = await send("job.retry", { job_id });
    go(href("jobs", started.job_id));
    return started.is_new ? "Started a new job, which keeps the finished steps." : "It had already been retried, as this job.";
  };
  if (job.ended_at) return mayBeRetried(job) && !retriedAs && action("Retry", retry, { primary: true });
  const warning = () => h("p", "This also cancels everything that it has spawned.");
  return [pauseOrResume("job", job.paused, { job_id }), asking("Cancel job", `Cancel the job ${named(job)}?`, warning, cancel)];
}

/** Why a queued job does not run. A job that waits is told only that it is stranded. */
async function holdUp(job, me) {
  const { job_id, handler, handler_version: version } = job;
  if (job.ended_at || job.status === "running") return null;
  const isQueued = job.status === "queued";
  const [offered, limited] = await Promise.all([
    query("handler.workers", { name: handler }).catch(orNull),
    isQueued && query("job.limit", { job_id }).catch(orNull),
  ]);
  const versions = Object.entries(offered?.versions ?? {}).map(([one, workers]) => ({ version: one, workers }));
  const notice = (...content) => h("div.notice.waiting.line", { "data-key": "hold-up" }, content);
  if (offered && version && !offered.versions[version]) {
    const move = me.mayChange(job) && moveButton(`the job ${named(job)}`, { job_ids: [job_id] }, versions);
    return notice(`It is stranded: no worker offers version ${version} of ${quoted(handler)}.`, move);
  }
  if (!isQueued) return null;
  if (job.paused) return notice("It is queued because it is paused.");
  if (limited?.limit) return notice("It is queued because of a limit. ", LIMITS[limited.limit](job));
  const isUnoffered = offered && !versions.some((one) => one.workers);
  return notice(isUnoffered ? `It is queued because no worker offers ${quoted(handler)}.` : "It is queued until a worker is free.");
}

function details(job, retriedAs) {
  const link = (stream) => stream && h("a", { href: hrefOfStream(stream) }, `a ${stream.split("/")[0]}`);
  return facts({
    Id: h("code", job.job_id),
    Handler: [job.handler, job.handler_version && h("span.quiet", ` version ${job.handler_version}`)],
    Key: job.key,
    Owner: job.owner,
    Parent: idLink("jobs", job.parent_id),
    "Retry of": idLink("jobs", job.retry_of),
    "Retried as": retriedAs && [idLink("jobs", retriedAs.job_id), " ", statusOf(retriedAs)],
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

/** For someone who is only asked. `job` is null once it asks them nothing more. */
function askedPage(job_id, job) {
  const items = (job?.waits ?? []).map((wait) => ({ job_id, wait, may_answer: true }));
  const answered = answeredAt(job_id);
  const ending = answered ? ["Your answer was delivered at ", moment(answered), "."] : "This job asks you nothing more.";
  const title = job ? "A job asks you" : answered ? "Thank you" : "No longer open";
  const about = job ? "You may answer this job, and see nothing else of it." : ending;
  noteAsked(job_id);
  const actions = h("a.button", { href: href("inbox") }, "Open the inbox");
  return { title, redrawMs: 3000, body: [heading({ title, about, actions }), questionForms({ items })] };
}

async function readJob(job_id, at) {
  if (at === undefined) return query("job.get", { job_id }).catch((error) => (answeredAt(job_id) === null ? Promise.reject(error) : orNull(error)));
  const { job } = await query("audit.show", { id: job_id, position: at });
  if (!job) throw new Refusal({ code: "not_found", message: "That is not the id of a job." });
  return job;
}

export async function jobPage({ id: job_id, params, me }) {
  const at = position(params.at);
  const job = await readJob(job_id, at);
  if (!job?.handler) return askedPage(job_id, job);
  const [title, isNow] = [jobName(job), at === undefined];
  const [slider, graph, timeline, answers, ledger, questions, notice, retries] = await Promise.all([
    rewind({ job_id }, at),
    graphCard(job_id, params, at),
    timelineCard(job_id, params, at),
    answersCard(job_id, params, at),
    isNow && ledgerCard({ where: { field: "job_id", value: job_id } }, params, me, { evenIfEmpty: false }),
    isNow && readQuestions({ job_id }, params),
    isNow && holdUp(job, me),
    isNow && mayBeRetried(job) && query("job.list", { retry_of: job_id }),
  ]);
  const retriedAs = retries?.items?.[0];
  const output = job.status === "succeeded" && card("Output", value(job, "output"));
  const offered = isNow && me.mayChange(job) && actions(job, retriedAs);
  return {
    title,
    watch: isNow && { job_id },
    // Workers that come and go, and a retry, are not among the job's events.
    redrawMs: isNow && job.status !== "succeeded" && 5000,
    body: [
      heading({ within: "Jobs", title, status: statusOf(job), about: job.objective, actions: offered }),
      slider,
      failure(job.error),
      notice,
      questions && questionForms(questions),
      graph,
      columns([timeline, ledger], [card("Details", details(job, retriedAs)), answers, card("Input", value(job, "input")), output]),
    ],
  };
}
