import { svg } from "../dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const PATHS = {
  overview: "M2 10h3.5l2.5-6 4 12 2.5-6H18",
  inbox: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  sends: "M17.5 2.5l-15 6 6 3 3 6zM17.5 2.5l-9 9",
  spend: "M3 17h14M5.5 14V9M10 14V4M14.5 14v-7",
  data: "M4 5.5h12M8 5.5V3h4v2.5M5.5 5.5L6 17h8l.5-11.5M8.5 9v5M11.5 9v5",
  jobs: "M2.5 7.5h5v5h-5zM12.5 3h5v5h-5zM12.5 12h5v5h-5zM7.5 10H10M12.5 5.5H10v9h2.5",
  trees: `${ring(5, 4.5, 2)}${ring(15, 9, 2)}${ring(15, 15.5, 2)}M5 6.5v6a3 3 0 0 0 3 3h5M5 9h8`,
  tasks: "M3 5h14v12H3zM3 9h14M7 3v3M13 3v3",
  history: `${ring(10, 10, 7.5)}M10 5.5V10l3 2`,
  system: "M10 2.5l6.5 2.5v5c0 3.5-3 6.5-6.5 7.5C6.5 16.5 3.5 13.5 3.5 10V5zM7.5 10l2 2 3.5-4",
  find: `${ring(9, 9, 5.5)}M13 13l4 4`,
  theme: "M16.5 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8.5 8.5z",
  keys: "M2 5h16v10H2zM5.5 8.5h1M9.5 8.5h1M13.5 8.5h1M6.5 12h7",
  leave: "M8 3H4v14h4M13 6.5l3.5 3.5-3.5 3.5M16.5 10H8",
  earlier: "M12 5l-5 5 5 5",
  later: "M8 5l5 5-5 5",
};

export function icon(name) {
  return svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
}
