// Rendering a model's Markdown. HTML in it stays text, and nothing is fetched until a link is followed.

import { h } from "../dom.js";
import markdownIt from "../vendor/markdown-it.js";
import purify from "../vendor/purify.js";

const LONGEST_CHARS = 200_000;
const ALLOWED = {
  ALLOWED_TAGS: "a blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["href", "start"],
  ADD_URI_SAFE_ATTR: ["start"],
  ALLOWED_URI_REGEXP: /^(https?:\/\/|mailto:)/i,
  RETURN_DOM_FRAGMENT: true,
};
const parser = /** @type {any} */ (markdownIt)({ breaks: true }).disable("image");

export const plain = (text) => h("div.prose", text);

export function markdown(text) {
  if (text.length > LONGEST_CHARS) return plain(text);
  const element = h("div.markdown", /** @type {any} */ (purify).sanitize(parser.render(text), ALLOWED));
  for (const link of element.querySelectorAll("a[href]")) {
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  // The page has its own outline, which a message's headings must not join.
  for (const title of element.querySelectorAll("h1, h2, h3, h4, h5, h6")) title.ariaLevel = "2";
  for (const scroller of element.querySelectorAll("pre, table")) scroller.tabIndex = 0;
  return element;
}
