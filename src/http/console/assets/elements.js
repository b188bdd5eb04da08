// The page's small parts. Names are the clients' text, so a string only ever becomes a text node.

import { percent } from "./format.js";

/** @typedef {Node | string} Child */
/** @typedef {"good" | "warn" | "bad" | "quiet" | ""} Tone */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * Changes only the children that differ, so that a selection or the focus outlives a refresh.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function refill(parent, children) {
  children.forEach((child, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(child);
    else if (old instanceof HTMLTableRowElement) refill(old, [...child.childNodes]);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

/**
 * @param {"topic" | "group"} page
 * @param {string} name
 */
export function link(page, name) {
  const anchor = element("a", "", name || "(no name)");
  anchor.href = `#${page}/${encodeURIComponent(name)}`;
  anchor.title = name;
  return anchor;
}

/**
 * @param {string} text
 * @param {Tone} tone
 */
export const badge = (text, tone) => element("span", `badge ${tone}`, text);

/**
 * @param {number | null} ratio
 * @param {number} worrying the ratio from which it changes its colour
 * @param {string} text
 */
export function meter(ratio, worrying, text = percent(ratio)) {
  const fill = element("span", (ratio ?? 0) >= worrying ? "fill bad" : "fill");
  fill.style.width = `${Math.min(ratio ?? 0, 1) * 100}%`;
  return element("span", "meter", element("span", "track", fill), text);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {Tone} tone
 */
export const tile = (label, value, tone = "") =>
  element("div", "tile", label, element("strong", tone, value));

/**
 * @param {string} title
 * @param {Child[]} controls
 * @param {Child[]} body
 */
export const card = (title, controls, ...body) =>
  element("section", "card", element("div", "heading", element("h2", "", title), ...controls), ...body);
