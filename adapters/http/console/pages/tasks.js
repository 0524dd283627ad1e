import { query } from "../api.js";
import { h } from "../dom.js";
import { badge, card, columns, heading, rowLink, statusOf } from "../parts/basics.js";
import { brief, searchText } from "../parts/format.js";
import { filtered, filters, listing, madeWith, nothing, pager, statusTabs, TAG_FILTER, table } from "../parts/lists.js";
import { firesWhen, nextFiring, nextFiringsCard } from "../parts/schedules.js";
import { runsTable } from "../parts/work.js";
import { href } from "../place.js";

const STATUSES = ["scheduled", "triggerable", "active", "completed", "failed", "cancelled"];

export async function tasksPage({ params }) {
  const [page, runs, firings] = await Promise.all([
    filtered(() => query("task.list", { ...listing(params), limit: 25, text: searchText(params.text) })),
    query("run.list", { newest_first: true, limit: 8 }),
    nextFiringsCard(),
  ]);
  const tasks = table(page.items, "task_id", {
    Task: (task) => rowLink(href("tasks", task.task_id), task.name, brief(task.description, 80)),
    Status: (task) => [statusOf(task), task.execution_mode === "offline" && badge("offline")],
    Fires: (task) => h("span.wrapped", firesWhen(task)),
    Next: (task) => nextFiring(task),
    Owner: (task) => task.owner,
  }, nothing(page, "tasks", madeWith("tasktrail task create")));
  const toolbar = h("div.toolbar", statusTabs("All", STATUSES), filters({ text: ["Name or id"], tag: TAG_FILTER }, page));
  return {
    title: "Tasks",
    watch: {},
    redrawMs: 30_000,
    body: [
      heading({ title: "Tasks", about: "Standing instructions that fire on a clock, a message or a request" }),
      h("section.card", { "aria-label": "Tasks" }, toolbar, tasks, pager(page)),
      columns(card("Latest runs", runsTable(runs.items)), firings),
    ],
  };
}
