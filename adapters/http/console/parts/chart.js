// Stacked bars, drawn by Chart.js. The library is loaded when the first chart is shown.

import { h } from "../dom.js";
import { dollars, number } from "./format.js";

/** Its canvas is in a shadow tree, which a redraw of the page leaves alone. */
class BarChart extends HTMLElement {
  static observedAttributes = ["data-chart"];
  #canvas = this.attachShadow({ mode: "open" }).appendChild(h("canvas"));
  #chart = null;

  connectedCallback() {
    this.#draw();
  }

  attributeChangedCallback() {
    if (this.#chart) this.#draw();
  }

  disconnectedCallback() {
    this.#chart?.destroy();
    this.#chart = null;
  }

  /** A canvas cannot use the theme's variables as they are. */
  #colour(name) {
    this.#canvas.style.color = `var(--${name})`;
    return getComputedStyle(this.#canvas).color;
  }

  async #draw() {
    await import("../vendor/chart.js");
    if (!this.isConnected) return;
    const { labels, series, isMoney } = JSON.parse(this.dataset.chart);
    const [format, color] = [isMoney ? dollars : number, this.#colour("quiet")];
    this.#chart ??= new /** @type {any} */ (globalThis).Chart(this.#canvas, { type: "bar" });
    this.#chart.data = {
      labels,
      datasets: series.map(({ name, tone, values }) => ({ label: name, data: values, backgroundColor: this.#colour(tone) })),
    };
    this.#chart.options = {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false },
      plugins: {
        legend: { display: false },
        tooltip: { callbacks: { label: ({ dataset, raw }) => `${dataset.label}: ${format(raw)}` } },
      },
      scales: {
        x: { stacked: true, grid: { display: false }, ticks: { color, maxRotation: 0, autoSkipPadding: 24, maxTicksLimit: 6 } },
        y: {
          stacked: true,
          grid: { color: this.#colour("line") },
          ticks: { color, maxTicksLimit: 4, precision: isMoney ? undefined : 0, callback: format },
        },
      },
    };
    this.#chart.update();
  }
}
customElements.define("bar-chart", BarChart);

/** Each of `series` has a `name`, a `tone`, and `values`, one for each label. `summary` is read aloud. */
export function barChart(summary, labels, series, isMoney = false) {
  const chart = JSON.stringify({ labels, series, isMoney, theme: document.documentElement.dataset.theme });
  return h("div.chart",
    h("bar-chart", { role: "img", "aria-label": summary, "data-chart": chart }),
    h("div.legend", series.map(({ name, tone }) => h("span.key", { style: `--tone:var(--${tone})` }, name))));
}
