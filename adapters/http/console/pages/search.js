// Finding whatever the console shows by a name, an id or a position.

import { orNull, query } from "../api.js";
import { h } from "../dom.js";
import { empty, heading, rowLink, statusOf } from "../parts/basics.js";
import { jobName, number, searchText, shortId, treeName } from "../parts/format.js";
import { filtered, filters, table } from "../parts/lists.js";
import { href, hrefOfStream } from "../place.js";

const OF_EACH_KIND = 20;
const LISTS = [
  { kind: "job", section: "jobs", name: jobName },
  { kind: "tree", section: "trees", name: treeName },
  { kind: "task", section: "tasks", name: (task) => task.name },
];

async function byName(text) {
  const found = await Promise.all(LISTS.map(async ({ kind, section, name }) => {
    const { items } = await query(`${kind}.list`, { text, newest_first: true, limit: OF_EACH_KIND });
    return items.map((one) => {
      const id = one[`${kind}_id`];
      const detail = [kind, shortId(id), one.key !== name(one) && one.key].filter(Boolean).join(" · ");
      return { title: name(one), detail, status: statusOf(one), target: href(section, id) };
    });
  }));
  return found.flat();
}

async function byPosition(text) {
  const position = Number(text.replaceAll(",", ""));
  const isPosition = /^[\d,]{1,19}$/.test(text) && Number.isSafeInteger(position);
  const found = isPosition && (await query("audit.why", { position, limit: 1 }).catch(orNull));
  const target = href("history", null, { event: position });
  return found ? [{ title: found.items[0].type, detail: `event · ${number(position)}`, target }] : [];
}

/** A whole id also finds what no list has: a node, a run, a deleted task, or a job that only asks me. */
async function byWholeId(id) {
  const node = /^[\w-]{43}$/.test(id) && (await query("tree.locate", { node_id: id }).catch(orNull));
  if (node) return [{ title: id, detail: "node", target: hrefOfStream(`node/${node.tree_id}/${id}`) }];
  const lower = id.toLowerCase();
  if (!/^[0-9a-f]{32}(-\d+-\w+)?$/.test(lower)) return [];
  const stream = (await query("audit.why", { id: lower, limit: 1 }).catch(orNull))?.items[0].stream
    ?? ((await query("job.get", { job_id: lower }).catch(orNull)) && `job/${lower}`);
  return stream ? [{ title: lower, detail: stream.split("/")[0], target: hrefOfStream(stream) }] : [];
}

export async function find(typed) {
  const text = searchText(typed);
  if (!text) return [];
  const exact = await byWholeId(text);
  return exact.length ? exact : (await Promise.all([byPosition(text), byName(text)])).flat();
}

export async function searchPage({ params }) {
  const page = await filtered(async () => ({ items: await find(params.text) }));
  const found = table(page.items, "target", {
    Name: (one) => rowLink(one.target, one.title, one.detail),
    Status: (one) => one.status,
  }, !page.problem && empty("Nothing matches", "Type a name, the start of an id, or an event's position."));
  const about = `The newest ${OF_EACH_KIND} jobs, trees and tasks that match. Their own lists have the rest.`;
  const toolbar = h("div.toolbar", filters({ text: ["Name or id"] }, page));
  return { title: "Find", body: [heading({ title: "Find", about }), h("div.card", toolbar, found)] };
}
