// Jobs that are tied to a version of their handler that no worker offers, and moving them.

import { firstItems } from "../api.js";
import { h } from "../dom.js";
import { href } from "../place.js";
import { asking } from "./actions.js";
import { card, choice, rowLink } from "./basics.js";
import { counted, number, quoted } from "./format.js";
import { table } from "./lists.js";

/** `versions` are those of the handler. `jobs` are the fields of `job.move` that select what moves. */
export function moveButton(what, jobs, versions) {
  const offered = versions.filter((one) => one.workers).toReversed();
  const move = async ({ to_version }, send) => {
    const { moved_count } = await send("job.move", { ...jobs, to_version });
    return `Moved ${counted(moved_count, "job")} to version ${to_version}.`;
  };
  const content = () => [
    h("p", "The new code must be able to follow the steps that are recorded. ", h("code", "tasktrail job check"), " tries that out."),
    choice("To version", "to_version", Object.fromEntries(offered.map(({ version }) => [version, version])), offered[0].version),
  ];
  return offered.length > 0 && asking("Move", `Move ${what}?`, content, move, { isDanger: false });
}

export async function strandedCard(me) {
  const { items } = await firstItems("handler.list", { stale: true });
  const stranded = items.filter((one) => one.stranded_jobs).map((one) => ({ ...one, id: `${one.name} ${one.version}` }));
  // An auditor's counts are of everyone's jobs, which they may not change.
  const mayMove = me.has("admin") || !me.has("auditor");
  const move = ({ name, version }) => {
    const versions = items.filter((one) => one.name === name);
    return moveButton(`the jobs of ${quoted(name)} from version ${version}`, { handler: name, version }, versions);
  };
  return stranded.length > 0 && card("Stranded jobs", table(stranded, "id", {
    Handler: ({ name, version }) => rowLink(href("jobs", null, { handler: name }), name, `No worker offers version ${version}`),
    "Jobs#": (one) => number(one.stranded_jobs),
    "~Actions#": (one) => mayMove && move(one),
  }));
}
