// Uses the console as an operator does: console.js URL GROUP CLIENT SCREENSHOT_DIRECTORY
// The cluster is that of tests/operation/monitoring/console.rs.
"use strict";

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { chromium } = require("playwright-core");

const [url, group, client, directory] = process.argv.slice(2);

async function visit(page) {
  const shoot = async (name) => {
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `${directory}/${name}-${colorScheme}.png` });
    }
  };
  const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
  const see = (text) => page.getByText(text, { exact: true }).first().waitFor();
  const rows = (title) => page.locator(`section:has(h2:text-is("${title}")) tbody tr`);
  // A curve of so many points, not all at one height.
  const awaitCurve = async (title, points) => {
    const curve = page.locator(`svg[aria-label="${title}"] .curve.series-0`);
    for (;;) {
      const heights = (await curve.getAttribute("points")).split(" ").map((it) => it.split(",")[1]);
      if (heights.length >= points && new Set(heights).size > 1) return;
      await page.waitForResponse(/console\//);
    }
  };

  await page.goto(url);
  await see("3 of 3");
  await see("10,003");

  await follow("Topics");
  await see("10,003 in all · page 1 of 201");
  assert.equal(await rows("Topics").count(), 50);
  await page.getByRole("button", { name: "Next" }).click();
  await see("tenant-00047");
  await page.getByRole("searchbox").fill("TENANT-0999");
  await see("10 in all");
  await see("tenant-09999");
  await page.getByRole("searchbox").fill("");
  await page.getByRole("button", { name: "Consumed" }).click();
  await rows("Topics").first().getByText("orders").waitFor();
  await shoot("topics");

  await follow("payments");
  await awaitCurve("Throughput", 2);
  assert.equal(await rows("Partitions").count(), 3);
  await shoot("topic");

  await follow(group);
  await see(client);
  assert.equal(await page.locator("h1").textContent(), `Group${group}`);
  assert.equal(await page.locator("main img, main script").count(), 0);
  await awaitCurve("Consumer lag", 2);
  await shoot("group");

  await follow("Groups");
  await see("billing");
  await see(group);
  await shoot("groups");

  await follow("Brokers");
  await rows("Shards").nth(5).waitFor();
  assert.equal(await rows("Disks").count(), 3);
  await see("controller");
  await shoot("brokers");

  await follow("Overview");
  await see(group);
  await awaitCurve("Throughput", 3);
  await awaitCurve("Consumer lag", 3);
  await shoot("overview");

  await page.goto(`${url}#topic/gone%E0`);
  await see("There is no such topic.");
}

async function main() {
  const found = execFileSync("sh", ["-c", "command -v chromium-headless-shell"]);
  const browser = await chromium.launch({ executablePath: found.toString().trim() });
  try {
    const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
    page.setDefaultTimeout(120_000);
    const faults = [];
    page.on("dialog", (dialog) => faults.push(`a name ran: ${dialog.message()}`));
    page.on("pageerror", (error) => faults.push(error.stack));
    // Chromium reports here whatever the Content-Security-Policy blocks.
    page.on("console", (message) => faults.push(message.text()));
    page.on("response", async (response) => {
      const body = await response.text().catch(() => "");
      if (!response.url().startsWith(url)) faults.push(`it loaded ${response.url()}`);
      if (body.includes("confidential")) faults.push(`${response.url()} holds a record`);
    });
    await visit(page).catch((error) => faults.push(error.stack));
    assert.deepEqual(faults, []);

    await page.context().setOffline(true);
    await page.getByText("The node does not answer.").waitFor();
  } finally {
    await browser.close();
  }
}

main();
