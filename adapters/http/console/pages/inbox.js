import { query } from "../api.js";
import { h } from "../dom.js";
import { empty, heading, tabs } from "../parts/basics.js";
import { questionForms } from "../parts/questions.js";

export async function inboxPage({ params, me }) {
  const to_me = params.for !== "anyone";
  const page = await query("question.list", { to_me, cursor: params.cursor, limit: 20 });
  const others = me.has("auditor") ? "For anyone" : "Also what my work asks others";
  const about = "Questions and approvals, oldest first";
  return {
    title: "Inbox",
    watch: {},
    // Someone who is only asked gets no news of the job's events.
    redrawMs: 3000,
    body: [
      heading({ title: "Inbox", about, actions: tabs("for", { me: "For me", anyone: others }, { cursor: null }) }),
      questionForms(page, "cursor"),
      !page.items.length && h("div.card", empty(to_me ? "Nothing waits for you" : "Nothing waits for an answer")),
    ],
  };
}
