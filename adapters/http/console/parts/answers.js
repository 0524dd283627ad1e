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

/** A signal can come before its question, so only the resolution of a wait says which one has taken it. */
function row({ position, by, at, version, body }, resolutions, waits) {
  const taker = resolutions.items.find((one) => one.body?.signal_version === version);
  const asked = taker && waits.find((wait) => wait.version === taker.body.asked_version)?.body;
  const inWords = !body.payload_blob && describeAnswer(taker?.body.key, body.payload);
  const isUnread = !taker && !resolutions.next;
  return h("li", { "data-key": position },
    h("p.quiet.prose", brief(promptOf(asked ?? body), 300), isUnread && ", which no wait has taken"),
    inWords ? h("p.prose", h("strong", inWords)) : value({ ...body, position }, "payload"),
    h("p", h("strong", by), " · ", moment(at), " · ", h("a", { href: href("history", null, { event: position }) }, "event")));
}

export async function answersCard(job_id, params, at) {
  const own = (type, fields) => query("audit.log", { job_id, nested: false, type, before: at === undefined ? undefined : at + 1, ...fields });
  const page = await own("job.signalled", { newest_first: true, limit: 10, cursor: params.answers });
  if (!page.items.length) return null;
  const resolutions = await own("job.wait_resolved", { after: page.items.at(-1).position, limit: 1000 });
  const last = resolutions.items.findLast((one) => one.body?.signal_version <= page.items[0].version);
  const waits = last ? (await own("job.wait_started", { newest_first: true, before: last.position })).items : [];
  return card("Answers", [h("ol.answers", page.items.map((signal) => row(signal, resolutions, waits))), pager(page, "answers")]);
}
