// The slider that shows a job, tree or task as it was at a position.

import { query } from "../api.js";
import { h } from "../dom.js";
import { changed, go, href } from "../place.js";
import { moment, number } from "./format.js";
import { icon } from "./icons.js";

/** `subject` is a filter of `audit.log`, and `at` is undefined for the present. */
export async function rewind(subject, at) {
  const one = async (fields) => {
    return (await query("audit.log", { ...subject, nested: false, limit: 1, ...fields })).items[0];
  };
  const isPast = at !== undefined;
  const [first, last, then, next] = await Promise.all([
    one({}),
    one({ newest_first: true }),
    isPast && one({ newest_first: true, before: at + 1 }),
    isPast && one({ after: at }),
  ]);
  if (!first) return null;
  const shown = then || last;
  const to = (position) => changed({ at: position ?? null, cursor: null, before: null });
  const step = (name, label, position) => h("button.plain", {
    "data-step": name, "aria-label": label, title: label, disabled: !position,
    onclick: () => go(to(position), { replace: true }),
  }, icon(name));
  const slide = ({ target }) => go(to(target.value), { replace: true });
  const range = { type: "range", min: first.position, max: last.position, "aria-label": "Position" };
  return h("section.rewind", { class: isPast && "past", "aria-label": "Time travel" },
    step("earlier", "Earlier event", shown.position > first.position && shown.position - 1),
    h("input", { ...range, value: at ?? last.position, oninput: slide }),
    step("later", "Later event", next?.position),
    h("p",
      h("strong", isPast ? `As it was at ${number(at)}` : "Now"),
      h("span.quiet", "after ",
        h("a", { href: href("history", null, { ...subject, event: shown.position }) }, shown.type),
        ", ", moment(shown.at))),
    isPast
      ? h("a.button", { href: to(null) }, "Back to now")
      : h("a.button", { href: href("history", null, subject) }, "History"));
}
