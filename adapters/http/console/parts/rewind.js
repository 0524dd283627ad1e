// The slider that shows a job, tree or task as it was after each of its own events.

import { query } from "../api.js";
import { h } from "../dom.js";
import { changed, go, href } from "../place.js";
import { counted, number } from "./format.js";
import { icon } from "./icons.js";
import { moment } from "./times.js";

const STOPS = 500;
const SETTLE_MS = 150;
let timer;

const to = (position) => changed({ at: position ?? null, cursor: null, before: null });

/** A slider changes when it is let go, and for each repeat of a key that is held down. */
function slideTo(position) {
  const [from, target] = [location.hash, to(position)];
  clearTimeout(timer);
  timer = setTimeout(() => location.hash === from && go(target, { replace: true }), SETTLE_MS);
}

/** `subject` is a filter of `audit.log`, and `at` is undefined for the present. */
export async function rewind(subject, at) {
  const own = async (fields) => (await query("audit.log", { ...subject, nested: false, ...fields })).items;
  const isPast = at !== undefined;
  const [{ positions, count }, [shown, earlier], [later]] = await Promise.all([
    query("audit.positions", { id: Object.values(subject)[0], limit: STOPS }),
    own({ newest_first: true, limit: 2, before: isPast ? at + 1 : undefined }),
    isPast ? own({ limit: 1, after: at }) : [],
  ]);
  if (!shown) return null;
  const step = (name, label, event) => h("button.plain", {
    "data-step": name, "aria-label": label, title: label, "aria-disabled": !event && "true",
    onclick: () => event && go(to(event.position), { replace: true }),
  }, icon(name));
  const slider = h("input", {
    type: "range", min: 0, max: positions.length - 1, value: positions.findLastIndex((one) => one <= shown.position),
    "aria-label": "Position", "aria-valuetext": `after ${shown.type}`, title: counted(count, "event"),
    onchange: ({ target }) => slideTo(positions[target.value]),
  });
  return h("section.rewind", { class: isPast && "past", "aria-label": "Time travel", "data-key": "rewind" },
    step("earlier", "Earlier event", earlier),
    slider,
    step("later", "Later event", later),
    h("p",
      h("strong", isPast ? `As it was at ${number(at)}` : "Now"),
      h("span.quiet", "after ",
        h("a", { href: href("history", null, { ...subject, event: shown.position }) }, shown.type),
        ", ", moment(shown.at))),
    isPast
      ? h("a.button", { href: to(null) }, "Back to now")
      : h("a.button", { href: href("history", null, subject) }, "History"));
}
