// The form for a job that waits for a signal: a clarification, an approval, or any JSON.

import { command, parse } from "../api.js";
import { h, submitting } from "../dom.js";
import { attempt } from "./actions.js";
import { field } from "./basics.js";
import { brief, clock } from "./format.js";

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

function readJson({ text }) {
  try {
    return text.trim() ? parse(text) : null;
  } catch {
    throw new Error("The answer is not JSON. Text needs double quotes.");
  }
}

export function answerForm(job, me) {
  const { job_id, waiting_for: wait } = job;
  if (wait?.kind !== "signal") return null;
  // Whoever is shown a wait without its job is one of its senders.
  const mayAnswer = !job.owner || (wait.senders ? me.isAmong(wait.senders) : me.mayChange(job));
  const prompt = wait.prompt ?? `The signal ${wait.name}`;
  const { inputs, buttons, read, titles } = inputsFor(wait.payload_schema);
  const send = (values) => attempt(async () => {
    const fields = { job_id, name: wait.name, payload: read(values) };
    // With an id, a second submit does not leave a signal for the job's next question.
    await command("job.signal", { ...fields, command_id: `answer ${job_id} ${wait.since}` });
    return "Answered.";
  });
  const terms = [
    wait.senders && `For ${wait.senders.join(", ")} to answer.`,
    wait.until && `Open until ${clock(wait.until)}.`,
  ];
  const props = { "data-key": job_id + wait.since, "aria-label": "Question", onsubmit: submitting(send) };
  return h("form.question.stack", props,
    h("h2", "Waiting for an answer"),
    !(mayAnswer && prompt === titles) && h("p.prose", prompt),
    mayAnswer && inputs,
    h("div.line", mayAnswer && (buttons ?? h("button.primary", "Send answer")), h("span.quiet", terms.filter(Boolean).join(" "))));
}
