// What is going on in a conversation beside its nodes: queued messages, and calls that are held up.

import { orNull, query } from "../api.js";
import { h } from "../dom.js";
import { badge } from "./basics.js";
import { brief } from "./format.js";
import { moment } from "./times.js";

const TYPES = ["tree.turn_queued", "tree.turn_started", "tree.turn_ended"];
const EVENTS = 600;
const HELD_UP_CALLS = 5;

/**
 * The messages that wait for a turn. Also the authors, by node, of those that have waited: their nodes
 * are appended by whoever has ended the work before them. `before` is for an earlier page of nodes.
 */
export async function readTurns(tree_id, before) {
  const { items } = await query("audit.log", { tree_id, nested: false, type: TYPES, newest_first: true, limit: EVENTS, before });
  const [queued, authors] = [new Map(), new Map()];
  for (const { type, body, by } of items.toReversed().filter((event) => event.body)) {
    if (type === "tree.turn_queued") {
      queued.set(body.turn, { ...body, by });
      continue;
    }
    for (const node_id of queued.has(body.turn) ? (body.node_ids ?? []) : []) authors.set(node_id, queued.get(body.turn).by);
    queued.delete(body.turn);
  }
  return { queued: [...queued.values()], authors };
}

export function queuedMessages(queued) {
  const line = ({ turn, by, content }) => {
    return h("li", { "data-key": turn }, badge("queued"), h("strong", by), h("span.clipped", brief(content?.data ?? "A long message")));
  };
  return h("ol.rows.queued", queued.map(line));
}

async function delayOf({ job_id, node }) {
  const isModelCall = node.content.data?.name === "chatCompletion";
  const [job, steps] = await Promise.all([
    query("job.get", { job_id }).catch(orNull),
    isModelCall && query("job.steps", { job_id }).catch(orNull),
  ]);
  const [wait, problem] = [job?.waiting_for, steps?.items?.at(-1)?.output?.problem];
  const again = wait?.until ? ["It is tried again at ", moment(wait.until), "."] : "It is being tried again.";
  if (wait?.kind === "budget") return "This call waits for room in a budget.";
  if (problem) return [`The call to the model has failed: ${brief(problem, 300)}. `, again];
  return wait?.kind === "retry" ? ["This call has failed. ", again] : null;
}

/** By node, what holds up each of the newest calls that are under way. */
export async function readDelays(views) {
  const calls = views.filter((view) => view.job_id && ["queued", "running", "suspended"].includes(view.state)).slice(-HELD_UP_CALLS);
  const delays = await Promise.all(calls.map(delayOf));
  return new Map(calls.flatMap(({ node }, index) => (delays[index] ? [[node.id, delays[index]]] : [])));
}
