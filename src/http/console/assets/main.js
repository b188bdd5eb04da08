// Opens the page that the address names, and keeps it fresh while it is visible.

import { PAGES, record } from "./pages.js";

/** @import { Cluster } from "./views.js" */

const REFRESH_MS = 1200;
const PATIENCE_MS = 30_000;

/** @param {string} selector */
const part = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @param {string} text */
function notify(text) {
  Object.assign(part("#notice"), { textContent: text, hidden: !text });
}

/** @param {Cluster} cluster */
function troubleOf({ trouble, node, controller, brokers, lacks_groups }) {
  const silent = brokers.filter(
    ({ state, shards }) => state !== "fenced" && (shards.length === 0 || shards.includes(null)),
  );
  if (trouble) return `Node ${node} is not ready: ${trouble}.`;
  if (controller === null) return "No controller answers, so the metadata may be out of date.";
  if (silent.length > 0) return `Figures are missing from broker ${silent.map((it) => it.id).join(", ")}.`;
  return lacks_groups ? "There are too many groups and offsets to show them all." : "";
}

function open() {
  const [wanted, encoded = ""] = location.hash.slice(1).split("/");
  const view = Object.hasOwn(PAGES, wanted) ? wanted : "overview";
  // Unlike decodeURIComponent, this takes an address that was cut short.
  const name = new URLSearchParams(`name=${encoded}`).get("name") ?? "";
  const page = PAGES[view](refresh, name);
  part("main").replaceChildren(...page.parts);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = String(link.getAttribute("href")?.startsWith(`#${view}`));
  }
  document.title = `${name || part("nav [aria-current=true]").textContent} · Hotspool`;
  return { view, name, page };
}

let current = open();
let timer = 0;
let fetches = 0;

async function refresh() {
  clearTimeout(timer);
  const [{ view, name, page }, turn] = [current, ++fetches];
  const query = Object.entries({ name, ...page.query })
    .map(([key, value]) => `${key}=${encodeURIComponent(value)}`)
    .join("&");
  const answer = await fetch(`console/${view}?${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => /** @type {Promise<{ cluster: Cluster, detail: never }>} */ (response.json()))
    .catch(() => null);
  if (turn !== fetches) return;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  if (!answer) return notify("The node does not answer. These figures are the last that it gave.");

  const { cluster, detail } = answer;
  part("#source").textContent = `Cluster ${cluster.id} · node ${cluster.node} · ${cluster.version}`;
  record(cluster);
  notify(troubleOf(cluster) || (detail ? "" : `There is no such ${view}.`));
  if (detail) page.show(detail, cluster);
}

addEventListener("hashchange", () => {
  current = open();
  refresh();
});
document.addEventListener("visibilitychange", refresh);
refresh();
