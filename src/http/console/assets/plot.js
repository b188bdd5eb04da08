// A live plot of what the page has fetched in the last ten minutes.

import { card, element, refill } from "./elements.js";

/** @import { Figure } from "./format.js" */
/** @typedef {{ ms: number, values: Figure[] }} Sample */

const MAX_SPAN_MS = 600_000;
const MIN_SPAN_MS = 2000;
const MARGIN = { left: 78, right: 18, top: 10, bottom: 28 };
const MAX_GRID_STEPS = 5;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} text
 */
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.textContent = text;
  return made;
}

/**
 * The least round number of which the grid's steps reach the value.
 * @param {number} largest
 */
function gridStep(largest) {
  const least = Math.max(largest / MAX_GRID_STEPS, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

export class Plot {
  /** @type {Sample[]} */
  #samples = [];
  #picture = shape("svg", { class: "plot", role: "img" });
  #legend = element("div", "legend");

  /**
   * @param {string} title
   * @param {string[]} names of its one or two series
   * @param {(value: Figure) => string} format
   */
  constructor(title, names, format) {
    this.names = names;
    this.format = format;
    this.#picture.setAttribute("aria-label", title);
    this.node = card(title, [this.#legend], this.#picture);
    new ResizeObserver(() => this.#draw()).observe(this.#picture);
  }

  /**
   * @param {number} ms
   * @param {Figure[]} values
   */
  add(ms, ...values) {
    this.#samples = this.#samples.filter((old) => old.ms < ms && old.ms >= ms - MAX_SPAN_MS);
    this.#samples.push({ ms, values });
    const entries = this.names.map((name, series) =>
      element("span", `series-${series}`, name, element("b", "", this.format(values[series]))),
    );
    refill(this.#legend, entries);
    this.#draw();
  }

  #draw() {
    const { width, height } = this.#picture.getBoundingClientRect();
    const last = this.#samples.at(-1);
    if (!last || width === 0) return;
    const [right, bottom] = [width - MARGIN.right, height - MARGIN.bottom];
    const first = this.#samples.find((sample) => sample.values[0] !== null) ?? last;
    const spanMs = Math.max(last.ms - first.ms, MIN_SPAN_MS);
    const largest = Math.max(1, ...this.#samples.flatMap((it) => it.values.map(Number)));
    const step = gridStep(largest);
    const steps = Math.ceil(largest / step);
    /** @param {number} ms */
    const x = (ms) => right - ((last.ms - ms) / spanMs) * (right - MARGIN.left);
    /** @param {number} value */
    const y = (value) => bottom - (value / (step * steps)) * (bottom - MARGIN.top);

    const shapes = [];
    for (let line = 0; line <= steps; line++) {
      const level = y(line * step);
      const label = { x: MARGIN.left - 10, y: level + 4, "text-anchor": "end" };
      shapes.push(shape("line", { x1: MARGIN.left, x2: right, y1: level, y2: level }));
      shapes.push(shape("text", label, this.format(line * step)));
    }
    ["end", "middle", "start"].forEach((anchor, halves) => {
      const ms = last.ms - (halves * spanMs) / 2;
      const label = { x: x(ms), y: bottom + 18, "text-anchor": anchor };
      shapes.push(shape("text", label, new Date(ms).toLocaleTimeString("en-GB")));
    });
    this.names.forEach((_, series) => {
      const known = this.#samples.filter((sample) => sample.values[series] !== null);
      const points = known.map((sample) => [x(sample.ms), y(Number(sample.values[series]))]);
      const [end, tone] = [points.at(-1), `series-${series}`];
      if (!end) return;
      const area = [[points[0][0], bottom], ...points, [end[0], bottom]];
      shapes.push(shape("polygon", { class: `area ${tone}`, points: area.join(" ") }));
      shapes.push(shape("polyline", { class: `curve ${tone}`, points: points.join(" ") }));
      shapes.push(shape("circle", { class: tone, cx: end[0], cy: end[1], r: 3 }));
    });
    this.#picture.replaceChildren(...shapes);
  }
}
