import { description, invalid, orNull, query } from "../api.js";
import { h } from "../dom.js";
import { card, columns, empty, facts, heading, tags, toneOf } from "../parts/basics.js";
import { brief, number, readTags, shortId } from "../parts/format.js";
import { filterChip, filtered, filters, pager, TAG_FILTER, table } from "../parts/lists.js";
import { moment } from "../parts/times.js";
import { value } from "../parts/values.js";
import { changed, hrefOfStream, position } from "../place.js";

const SUBJECTS = { job_id: "job", tree_id: "tree", task_id: "task", run_key: "run" };
const TELLING = ["handler", "key", "name", "tool", "outcome", "state", "status", "kind", "type", "model", "principal", "role"];
let eventTypes;

async function readEventTypes() {
  const { paths } = await description();
  const { parameters } = paths["/v1/{namespace}/events"].get;
  eventTypes = parameters.find(({ name }) => name === "type").schema.items.enum;
}

function time(name, text) {
  if (!text) return undefined;
  if (Number.isNaN(Date.parse(text))) throw invalid(name, `${text} is not a time.`);
  return new Date(text).toISOString();
}

function gist({ body }) {
  if (body?.content?.type === "message") return brief(body.content.data, 80);
  const told = TELLING.map((name) => body?.[name]).filter((one) => typeof one === "string");
  return brief(body?.error?.message ?? [...new Set(told)].slice(0, 2).join(" · "), 80);
}

function subject({ stream }) {
  const [kind, id = ""] = stream.split("/");
  const target = hrefOfStream(stream);
  return target ? h("a.id", { href: target }, `${kind} ${shortId(id)}`) : h("span.quiet", kind);
}

function eventLink(event, params) {
  const isSelected = String(event.position) === params.event;
  const props = { href: changed({ event: event.position }), "data-row": true, "aria-current": isSelected && "true" };
  return h("a.event", { ...props, class: toneOf(event.type.split(/[._]/).at(-1)) }, event.type);
}

/** Splits events into chains. Each chain after the first is a further cause of its `effect`. */
function branches(events) {
  const left = new Map(events.map((one) => [one.position, one]));
  const found = [];
  const starts = [{ at: events[0].position, effect: null }];
  for (let { at, effect } of starts) {
    const chain = [];
    for (let one = left.get(at); one; one = left.get(at)) {
      left.delete(at);
      chain.push(one);
      starts.push(...(one.other_causes ?? []).map((other) => ({ at: other, effect: one })));
      at = one.cause;
    }
    if (chain.length) found.push({ effect, chain });
  }
  return found;
}

async function explain(at, params) {
  const close = h("a", { href: changed({ event: null }) }, "Close");
  const causes = await query("audit.why", { position: at, every_cause: true, limit: 200 }).catch((error) => orNull(error) ?? { error });
  if (causes.error) return card("Why", empty("Not found", causes.error.message), close);
  const [event] = causes.items;
  const then = !event.stream.startsWith("run/") && hrefOfStream(event.stream, { at });
  const forgotten = (what, { at: when, erasure_id }) => [`${what} was forgotten by erasure ${erasure_id}, `, moment(when), "."];
  const step = (one) => h("li", { "data-key": one.position },
    h("div", eventLink(one, params), " ", h("span.quiet", gist(one))),
    h("div.quiet", subject(one), " · ", one.by, " · ", moment(one.at)),
    (one.forgotten_causes ?? []).filter((gone) => !gone.position)
      .map((gone) => h("div.quiet", forgotten("Work that it waited for", gone))));
  const origin = ({ cause, command, by, forgotten_causes }) => {
    if (!cause) return `It began with ${command}, from ${by}.`;
    const gone = forgotten_causes?.find((one) => one.position === cause);
    if (gone) return forgotten("Its cause", gone);
    const shared = causes.items.find((one) => one.position === cause);
    if (shared) return `That follows from ${shared.type} at ${number(cause)}, above.`;
    if (!causes.next || cause > causes.items.at(-1).position) return "Its cause is not yours to read.";
    return h("a", { href: changed({ event: cause }) }, "Follow it further back");
  };
  const branch = ({ effect, chain }) => [
    effect && h("p.padded.origin.also", `${effect.type} at ${number(effect.position)} also follows from:`),
    h("ol.causes", chain.map(step)),
    h("p.padded.origin", origin(chain.at(-1))),
  ];
  const cut = causes.next && h("p.padded.quiet", "These are the newest causes. Select an event to go on from there.");
  return [
    card("Why", [...branches(causes.items).flatMap(branch), cut], close),
    card("Event", [
      facts({
        Position: number(event.position),
        Stream: h("code", event.stream),
        Command: event.command,
        Owner: event.owner,
        Tags: tags(event.tags, "history"),
      }),
      event.body ? value(event, "body") : h("p.padded.quiet", "Its body is too large to list. An export has it."),
    ], then && h("a", { href: then }, "See it as it was")),
  ];
}

export async function historyPage({ params }) {
  const { type, by, cursor } = params;
  const subjects = Object.fromEntries(Object.entries(params).filter(([name]) => Object.hasOwn(SUBJECTS, name)));
  const read = () => query("audit.log", {
    ...subjects, type: type?.toLowerCase(), by, tags: readTags(params.tag), since: time("since", params.since), until: time("until", params.until),
    cursor, newest_first: true, limit: 50,
  });
  const selected = position(params.event);
  const [page, explanation] = await Promise.all([
    filtered(read),
    selected && explain(selected, params),
    eventTypes ?? readEventTypes(),
  ]);
  const toolbar = h("div.toolbar",
    Object.entries(SUBJECTS).map(([param, label]) => filterChip(param, label)),
    filters({
      type: ["Type", { list: "types" }],
      by: ["By"],
      tag: TAG_FILTER,
      since: ["Since", { type: "datetime-local" }],
      until: ["Until", { type: "datetime-local" }],
    }, page),
    h("datalist", { id: "types" }, eventTypes.map((name) => h("option", name))));
  const events = table(page.items, "position", {
    "Position#": (event) => h("span.quiet", number(event.position)),
    Event: (event) => eventLink(event, params),
    Of: subject,
    ...(explanation ? {} : { Detail: (event) => h("span.clipped.quiet", gist(event)) }),
    By: (event) => event.by,
    When: (event) => moment(event.at),
  }, !page.problem && empty("No events match", "Try fewer filters."));
  const list = h("section.card.dense", { "aria-label": "Events" }, toolbar, events, pager(page));
  return {
    title: "History",
    // Do not update live while someone is reading a row, or it would move away.
    watch: !cursor && !explanation && subjects,
    body: [
      heading({ title: "History", about: "Every change is an event. Select one to see why it happened." }),
      columns(list, explanation),
    ],
  };
}
