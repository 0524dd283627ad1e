// Who has answered a job, what, and when.

import { query } from "../api.js";
import { h } from "../dom.js";
import { href } from "../place.js";
import { card } from "./basics.js";
import { brief } from "./format.js";
import { pager } from "./lists.js";
import { describeAnswer, promptOf } from "./questions.js";
import { moment } from "./times.js";
import { value } from "./values.js";

function row({ position, by, at, body }, waits) {
  const isFor = (wait) => (body.wait_key ? wait.key === body.wait_key : wait.name === body.name);
  const asked = waits.find((wait) => wait.position < position && wait.body && isFor(wait.body))?.body ?? body;
  const inWords = !body.payload_blob && describeAnswer(asked.key ?? body.wait_key, body.payload);
  return h("li", { "data-key": position },
    h("p.quiet.prose", brief(promptOf(asked), 300)),
    inWords ? h("p.prose", h("strong", inWords)) : value({ ...body, position }, "payload"),
    h("p", h("strong", by), " · ", moment(at), " · ", h("a", { href: href("history", null, { event: position }) }, "event")));
}

export async function answersCard(job_id, params, at) {
  const own = { job_id, nested: false, newest_first: true };
  const before = at === undefined ? undefined : at + 1;
  const page = await query("audit.log", { ...own, type: "job.signalled", before, limit: 10, cursor: params.answers });
  if (!page.items.length) return null;
  const waits = await query("audit.log", { ...own, type: "job.wait_started", before: page.items[0].position });
  return card("Answers", [h("ol.answers", page.items.map((signal) => row(signal, waits.items))), pager(page, "answers")]);
}
