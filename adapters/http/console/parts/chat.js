// A page of a tree's nodes as a conversation, and the box in which to add to it.

import { firstItems, invalid } from "../api.js";
import { h } from "../dom.js";
import { form } from "./actions.js";
import { empty } from "./basics.js";
import { brief } from "./format.js";
import { markdown, plain } from "./markdown.js";
import { gist, inReadingOrder, marked, selecting } from "./nodes.js";
import { answer, clarifying } from "./questions.js";
import { moment } from "./times.js";
import { kilobytes, long, onDemand, readValue, value } from "./values.js";

const MESSAGE_CHARS = 8000;
const PLACEHOLDER_OR_CODE = /```[\s\S]*?```|`[^`]*`|\{\{\s*_t:([\w-]{43})\s*\}\}/g;

/** Fills in each `{{_t:<id>}}` outside code whose node is on the page. */
function filledIn(text, contents) {
  return text.replace(PLACEHOLDER_OR_CODE, (whole, id) => {
    return contents.get(id) === undefined ? whole : brief(contents.get(id), MESSAGE_CHARS);
  });
}

/** What a person has typed is shown exactly. What a model has written is Markdown. */
export function messageText({ role, content, content_blob }, contents = new Map()) {
  const render = (text) => (role === "assistant" ? markdown : plain)(filledIn(text, contents));
  if (!content_blob) return long(content.data, render, MESSAGE_CHARS);
  const label = `Show this long message (${kilobytes(content_blob)})`;
  return onDemand(content_blob.digest, null, label, async () => render((await readValue(content_blob)).data));
}

function message(view, marks, contents, authors) {
  const { node } = view;
  const author = node.authorId ?? (node.role === "user" ? (authors.get(node.id) ?? view.by) : node.role);
  const when = node.created_at && [" · ", moment(new Date(node.created_at).toISOString())];
  return h("li.said", { class: node.role, "data-key": node.id },
    h("span.speaker", h("strong", node.label?.includes("summary") ? "A summary of what came before" : author), when,
      " · ", h("a", selecting(view, marks), "inspect")),
    h("div.bubble", marked(view, marks), messageText(node, contents)),
    node.label?.includes("cut") && h("span.quiet", "Cut short: the model reached its limit of tokens."));
}

function work(view, marks) {
  const { id, content, content_blob } = view.node;
  return h("li.work", { "data-key": id },
    h("details", h("summary.node", marked(view, marks), gist(view)), value({ content: content.data, content_blob }, "content")),
    h("a.aside", selecting(view, marks), "inspect"));
}

/**
 * `isHidden` says which tools a chat leaves out. By node, `streamed` has the text of running calls,
 * `delays` what holds a call up, and `authors` who has sent a message that had to wait.
 */
export function conversation(views, marks, { isHidden, streamed, delays, authors }) {
  const hidden = new Set();
  const contents = new Map(views.map(({ node }) => [node.id, node.content_blob ? undefined : node.content.data]));
  const lines = inReadingOrder(views).flatMap((view) => {
    const { node } = view;
    const { type, data } = node.content;
    const delay = delays.has(node.id) ? [h("li.delay", { "data-key": `delay ${node.id}` }, h("p.notice.waiting", delays.get(node.id)))] : [];
    if (type === "functioncall" && isHidden(data?.name)) {
      hidden.add(node.id);
      const text = view.state === "running" && streamed.get(node.id)?.text;
      return text ? [...delay, h("li.said.assistant", h("div.bubble.typing", markdown(text)))] : delay;
    }
    if (node.role === "system" && node.label?.includes("note")) return []; // It is meant for the model.
    if (type === "return" || (hidden.has(node.parentID) && ["toolresult", "structured"].includes(type))) return [];
    return type === "message" ? [message(view, marks, contents, authors)] : [work(view, marks), ...delay];
  });
  return [h("ol.conversation", lines), !lines.length && empty("Nothing has been said", "The tree view shows every node.")];
}

/** The server passes a message on to the tree's own clarifying question, but not to a sub-agent's. */
async function questionOfSubAgent(tree_id) {
  const open = (await firstItems("question.list", { tree_id })).items.filter(({ may_answer, handler, wait }) => {
    return may_answer && handler === "tool:askClarifyingQuestions" && clarifying(wait.payload_schema);
  });
  return open.some(({ origin }) => origin?.startsWith(`node/${tree_id}/`)) ? null : open.at(-1);
}

/** Enter sends, and Shift with Enter begins a new line. */
export function messageBox(tree_id) {
  const say = async ({ text }, send, element) => {
    if (!text.trim()) throw invalid("text", "The message is empty.");
    const box = element.elements.text;
    const typed = box.value;
    // A repeat after a lost reply must go where the first try went, though its question has closed since.
    if (element.lastTry?.text !== text) element.lastTry = { text, question: await questionOfSubAgent(tree_id) };
    const { question } = element.lastTry;
    try {
      if (question) await answer(send, question, clarifying(question.wait.payload_schema).map(() => text));
      else await send("tree.say", { tree_id, text, on_busy: "talk" });
    } catch (error) {
      if (!error.retryable) element.lastTry = null;
      throw error;
    }
    element.lastTry = null;
    if (box.value.startsWith(typed)) box.value = box.value.slice(typed.length);
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  const box = h("textarea", { name: "text", rows: 2, "aria-label": "Message", placeholder: "Say something. Shift+Enter adds a line.", onkeydown });
  return form({ class: "say", "data-key": "say" }, say, box, h("button.primary", "Send"));
}
