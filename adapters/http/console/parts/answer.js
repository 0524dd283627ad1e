// The forms for the signals that a job waits for: a clarification, an approval, or any JSON.

import { command, parse, readParts } from "../api.js";
import { h, submitting } from "../dom.js";
import { attempt } from "./actions.js";
import { field } from "./basics.js";
import { brief, clock, counted } from "./format.js";
import { download } from "./values.js";

const APPROVAL_KEY = "call-approval";

function question({ title, examples }, index) {
  const input = h("input", { name: index, required: true, autocomplete: "off" });
  const option = (text) => {
    const onclick = (event) => (event.target.form.elements.namedItem(index).value = text);
    return h("button.chip", { type: "button", onclick }, text);
  };
  const options = Array.isArray(examples) ? examples.map(String).map(option) : null;
  return h("div", field(String(title), input), h("div.options", options));
}

/** The inputs or buttons for a schema, and how to make the payload of their values. */
function inputsFor(schema) {
  const questions = schema?.prefixItems;
  if (questions?.length && questions.every((one) => one?.type === "string" && one.title)) {
    return { inputs: questions.map(question), read: Object.values, titles: questions.map((one) => one.title).join("\n") };
  }
  const choices = schema?.type === "boolean" ? [true, false] : schema?.enum;
  if (choices) {
    const label = (one) => (typeof one === "boolean" ? (one ? "Yes" : "No") : brief(one, 60));
    const buttons = choices.map((one, index) => h("button", { name: "choice", value: index }, label(one)));
    return { buttons, read: ({ choice }) => choices[choice] };
  }
  const textarea = h("textarea", { name: "text", rows: 2 });
  if (schema?.type === "string") return { inputs: field("Answer", textarea), read: ({ text }) => text };
  const hint = schema && h("details", h("summary", "Its schema"), h("pre", JSON.stringify(schema, null, 2)));
  return { inputs: [field('Answer, as JSON, such as "yes"', textarea), hint], read: readJson };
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
function detailsOf({ job_id }, { key, details }) {
  if (details === undefined || details === null) return null;
  const escaped = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = JSON.stringify(details, null, 2).replace(/[\u202a-\u202e\u2066-\u2069]/g, escaped);
  const size = key === APPROVAL_KEY && details.arguments_bytes;
  const read = () => readParts("approval.arguments", { job_id });
  return [
    h("pre", { tabindex: 0, "aria-label": "Details" }, text),
    size && download(`Download the arguments (${counted(size, "byte")})`, "arguments.json", read),
  ].filter(Boolean);
}

function readJson({ text }) {
  try {
    return text.trim() ? parse(text) : null;
  } catch {
    throw new Error("The answer is not JSON. Text needs double quotes.");
  }
}

/** The answer names its wait, so one that comes too late never reaches the job's next question. */
async function answer(job_id, wait, payload) {
  const fields = { job_id, name: wait.name, payload, wait_key: wait.key, wait_position: wait.position };
  try {
    // The command id makes a double click count once. A different answer to the same wait is a conflict.
    await command("job.signal", { ...fields, command_id: `answer ${wait.position}` });
  } catch (error) {
    if (!["stale", "conflict"].includes(error.code)) throw error;
    throw new Error("That question is no longer open, so your answer was not delivered.");
  }
  return "Answered.";
}

function answerForm(job, wait, me) {
  // Someone who sees a wait but not its job is shown it because they may answer it.
  const mayAnswer = !job.owner || (wait.senders ? me.isAmong(wait.senders) : me.mayChange(job));
  const prompt = wait.prompt ?? `The signal ${wait.name}`;
  const { inputs, buttons, read, titles } = wait.key === APPROVAL_KEY ? inputsForApproval() : inputsFor(wait.payload_schema);
  const send = (values) => attempt(() => answer(job.job_id, wait, read(values)));
  const terms = [
    wait.senders && `For ${wait.senders.join(", ")} to answer.`,
    wait.until && `Open until ${clock(wait.until)}.`,
  ];
  const props = { "data-key": wait.position, "aria-label": "Question", onsubmit: submitting(send) };
  return h("form.question.stack", props,
    h("h2", "Waiting for an answer", job.wait_count > 1 && h("span.quiet", ` · ${wait.key}`)),
    !(mayAnswer && prompt === titles) && h("p.prose", prompt),
    detailsOf(job, wait),
    mayAnswer && inputs,
    h("div.line", mayAnswer && (buttons ?? h("button.primary", "Send answer")), h("span.quiet", terms.filter(Boolean).join(" "))));
}

/** A job's open questions. The server cuts a long list of waits short, but always sends `waiting_for`. */
export function questionsOf({ waits, waiting_for }) {
  const listed = waits.filter((wait) => wait.kind === "signal");
  return listed.length || waiting_for?.kind !== "signal" ? listed : [waiting_for];
}

export function answerForms(jobs, me) {
  return h("div.stack", jobs.map((job) => questionsOf(job).map((wait) => answerForm(job, wait, me))));
}
