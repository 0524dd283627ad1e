// A page of a tree's nodes, each on a line, nested under its call.

import { h } from "../dom.js";
import { changed, href } from "../place.js";
import { shortId } from "./format.js";
import { gist, inReadingOrder, marked, selecting } from "./nodes.js";

const DRAWN_LEVELS = 14;

export function outline(views, marks, foldParam) {
  const folded = foldParam?.split(",") ?? [];
  const top = Math.min(...views.map((view) => view.depth));
  const lines = inReadingOrder(views, folded).map((view) => {
    const { node, depth } = view;
    const [id, level] = [shortId(node.id), Math.min(depth - top, DRAWN_LEVELS)];
    const isFolded = folded.includes(id);
    const fold = (isFolded ? folded.filter((one) => one !== id) : [...folded, id]).join(",");
    const toggle = { href: changed({ fold }), "aria-label": isFolded ? "Unfold" : "Fold" };
    return h("li", { class: view.opens, style: `--level:${level}`, "data-key": node.id },
      view.hasChildren ? h("a.twist", toggle, isFolded ? "▸" : "▾") : h("span.twist"),
      h("a.node", { ...selecting(view, marks), ...marked(view, marks) },
        depth > level && h("span.quiet", { title: "Its depth" }, `↳${depth}`),
        view.opens === "fork" && h("span.chip", "fork"),
        gist(view)),
      view.job_id && h("a.aside", { href: href("jobs", view.job_id) }, "job"));
  });
  return h("ol.outline", lines);
}
