import { query } from "../api.js";
import { h } from "../dom.js";
import { badge, card, columns, filters, heading, pager, rowLink, statusOf, table } from "../parts/basics.js";
import { brief, upcoming } from "../parts/format.js";
import { firesWhen, nextFiringsCard, runsTable } from "../parts/work.js";
import { href } from "../place.js";
import { listing, nothing, statusTabs, TAG_FILTER } from "./lists.js";

const STATUSES = ["scheduled", "triggerable", "active", "completed", "failed", "cancelled"];

export async function tasksPage({ params }) {
  const [page, runs, firings] = await Promise.all([
    query("task.list", { ...listing(params), limit: 25, text: params.text }),
    query("run.list", { newest_first: true, limit: 8 }),
    nextFiringsCard(),
  ]);
  const tasks = table(page.items, {
    Task: (task) => rowLink(href("tasks", task.task_id), task.name, brief(task.description, 80)),
    Status: (task) => [statusOf(task), task.execution_mode === "offline" && badge("offline")],
    Fires: (task) => h("span.clipped", firesWhen(task)),
    Next: (task) => upcoming(task.next_due_at),
    Owner: (task) => task.owner,
  }, nothing(params, "tasks", "tasktrail task create"));
  const toolbar = h("div.toolbar", statusTabs("All", STATUSES), filters({ text: ["Text"], tag: TAG_FILTER }));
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
