// The forms for the signals that jobs wait for: a clarification, an approval, or any JSON.

import { invalid, query, readParts } from "../api.js";
import { h } from "../dom.js";
import { here, href } from "../place.js";
import { form, tell } from "./actions.js";
import { field } from "./basics.js";
import { brief, counted, jobName, readJson } from "./format.js";
import { pager } from "./lists.js";
import { clock } from "./times.js";
import { download, pretty, verbatim } from "./values.js";

const APPROVAL_KEY = "call-approval";
const QUESTIONS = 10;
const answeredKey = (job_id) => `tasktrail.answered.${job_id}`;

export const promptOf = ({ prompt, name }) => prompt ?? `The signal ${name}`;

/**
 * Someone who was only asked can no longer read the job once it has its answer. So the tab remembers
 * when it has answered: "" if it was only asked, and null if not even that.
 */
export const answeredAt = (job_id) => sessionStorage.getItem(answeredKey(job_id));
export const noteAsked = (job_id) => sessionStorage.setItem(answeredKey(job_id), answeredAt(job_id) ?? "");

/** The questions of a clarification, or null for any other schema. */
export function clarifying(schema) {
  const questions = schema?.prefixItems;
  return questions?.length && questions.every((one) => one?.type === "string" && one.title) ? questions : null;
}

export function describeAnswer(key, payload) {
  if (key !== APPROVAL_KEY) return typeof payload === "boolean" ? (payload ? "Yes" : "No") : null;
  const verdict = payload === true || payload?.approved ? "Approved" : "Refused";
  return payload?.reason ? `${verdict}: ${payload.reason}` : verdict;
}

function filled(name, text) {
  if (!text?.trim()) throw invalid(name, "The answer is empty.");
  return text;
}

function clarification({ title, examples }, index) {
  const name = `answer${index}`;
  const option = (text) => {
    const onclick = ({ target }) => {
      target.form.elements.namedItem(name).value = text;
    };
    return h("button.chip", { type: "button", onclick }, text);
  };
  const options = Array.isArray(examples) ? examples.map(String).map(option) : null;
  return h("div", field(String(title), h("input", { name, autocomplete: "off" })), h("div.options", options));
}

/** The inputs or buttons for a schema, and how to make the payload of their values. */
function inputsFor(schema) {
  const questions = clarifying(schema);
  if (questions) {
    const read = (values) => questions.map((_, index) => filled(`answer${index}`, values[`answer${index}`]));
    return { inputs: questions.map(clarification), read };
  }
  const choices = schema?.type === "boolean" ? [true, false] : schema?.enum;
  if (choices) {
    const label = (one) => describeAnswer(null, one) ?? brief(one, 60);
    const buttons = choices.map((one, index) => h("button", { name: "choice", value: index }, label(one)));
    return { buttons, read: ({ choice }) => choices[choice] };
  }
  const textarea = h("textarea", { name: "payload", rows: 2 });
  if (schema?.type === "string") return { inputs: field("Answer", textarea), read: ({ payload }) => filled("payload", payload) };
  const hint = schema && h("details", h("summary", "Its schema"), verbatim(pretty(schema)));
  return {
    inputs: [field('Answer, as JSON, such as "yes" or null', textarea), hint],
    read: ({ payload }) => readJson("payload", filled("payload", payload)),
  };
}

/** A textarea, since Enter in an input would press the first button, which approves. */
function inputsForApproval() {
  const button = (label, value) => h("button", { name: "choice", value }, label);
  return {
    inputs: field("Reason, if you refuse", h("textarea", { name: "reason", rows: 2, maxlength: 2000 })),
    buttons: [button("Approve", "yes"), button("Refuse", "no")],
    read: ({ choice, reason }) => ({ approved: choice === "yes", ...(reason.trim() && { reason }) }),
  };
}

/** Nothing is cut, and no character can reorder its neighbours: someone may approve what this says. */
function detailsOf(job_id, { key, details }) {
  if (details === undefined || details === null) return null;
  const escaped = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = pretty(details).replace(/[\u202a-\u202e\u2066-\u2069]/g, escaped);
  const size = key === APPROVAL_KEY && details.arguments_bytes;
  const read = () => readParts("approval.arguments", { job_id });
  return [
    h("pre", { tabindex: 0, role: "group", "aria-label": "Details" }, text),
    size > 0 && download(`Download the arguments (${counted(size, "byte")})`, "arguments.json", read),
  ];
}

/** The answer names its wait, so one that comes too late never reaches the job's next question. */
export async function answer(send, { job_id, wait }, payload) {
  try {
    await send("job.signal", { job_id, name: wait.name, payload, wait_key: wait.key, wait_position: wait.position });
  } catch (error) {
    if (!["stale", "conflict"].includes(error.code)) throw error;
    throw new Error("That question is no longer open, so your answer was not delivered.");
  }
  sessionStorage.setItem(answeredKey(job_id), new Date().toISOString());
}

/** Who asks, unless that is what the page shows. Someone who is only asked may not open the job. */
function asker(question) {
  const [{ job_id, handler, key, owner, origin }, { id }] = [question, here()];
  if (job_id === id) return null;
  if (!handler) return h("span.quiet", `From a job of ${owner}`);
  const tree_id = origin?.startsWith("node/") && origin.split("/")[1];
  const job = h("a", { href: href("jobs", job_id) }, jobName(question), key && ` (${key})`);
  const tree = tree_id && tree_id !== id && [", in ", h("a", { href: href("trees", tree_id) }, "its tree")];
  return h("span.quiet", "From ", job, tree, ` · ${owner}`);
}

function questionForm(question) {
  const { wait, may_answer } = question;
  /** @type {{inputs?: any, buttons?: any, read: Function}} */
  const { inputs, buttons, read } = wait.key === APPROVAL_KEY ? inputsForApproval() : inputsFor(wait.payload_schema);
  const work = async (values, send, element) => {
    const payload = read(values);
    await answer(send, question, payload);
    const done = `Your answer was delivered: ${describeAnswer(wait.key, payload) ?? brief(payload, 80)}`;
    tell(element, done, "good");
    element.classList.add("gone");
    element.toggleAttribute("data-own", true);
    return done;
  };
  const terms = [
    `Asked ${clock(wait.since)}.`,
    wait.senders && `For ${wait.senders.join(", ")} to answer.`,
    wait.until && `Open until ${clock(wait.until)}.`,
  ];
  const isInLabels = may_answer && promptOf(wait) === clarifying(wait.payload_schema)?.map(({ title }) => title).join("\n");
  const props = { class: "question stack", "data-key": wait.position, "aria-label": `Question ${wait.position}`, "data-row": true, tabindex: -1 };
  return form(props, work,
    h("header", h("h2", "Waiting for an answer"), asker(question)),
    !isInLabels && h("p.prose", promptOf(wait)),
    detailsOf(question.job_id, wait),
    may_answer && inputs,
    h("div.line", may_answer && (buttons ?? h("button.primary", "Send answer")), h("span.quiet", terms.filter(Boolean).join(" "))));
}

/** The open questions of a job, tree or run, and of all that it has started. */
export function readQuestions(subject, params) {
  return query("question.list", { ...subject, cursor: params.questions, limit: QUESTIONS });
}

export function questionForms(page, param = "questions") {
  return h("div.stack.questions", { "data-key": "questions" },
    h("div.stack", page.items.map(questionForm)),
    pager(page, param, ["Oldest questions", "More questions"]));
}
