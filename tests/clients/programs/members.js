// Hosts group members of kafkajs. The harness's groups/members.rs has the dialogue.
// Usage: members.js ADDRESS
"use strict";

const fs = require("node:fs");
const readline = require("node:readline");
const { Kafka, logLevel } = require("kafkajs");

const POLL_MS = 100;

// Returns the function that makes the member leave.
function join(name, subscription, ...words) {
  const settings = Object.fromEntries(words.map((word) => word.split("=")));
  const report = (...said) => fs.writeSync(1, `${name} ${said.join(" ")}\n`);
  const logCreator = () => (entry) => fs.writeSync(2, `${JSON.stringify(entry)}\n`);
  const kafka = new Kafka({ brokers: [process.argv[2]], clientId: name, logLevel: logLevel.ERROR, logCreator });
  const consumer = kafka.consumer({
    groupId: settings["group.id"],
    heartbeatInterval: POLL_MS,
    maxWaitTimeInMs: POLL_MS,
  });

  const held = [];
  const release = () => held.splice(0).forEach((partition) => report("released", partition));
  consumer.on(consumer.events.REBALANCING, release);
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    release();
    for (const [topic, indexes] of Object.entries(payload.memberAssignment)) {
      held.push(...indexes.map((index) => `${topic} ${index}`));
    }
    held.forEach((partition) => report("assigned", partition));
  });
  consumer.on(consumer.events.CRASH, ({ payload }) => report("failed", payload.error));

  async function eachBatch({ batch: { topic, partition, messages } }) {
    messages.forEach(({ offset, value }) => report("read", topic, partition, offset, value));
    const offset = String(Number(messages.at(-1).offset) + 1);
    report("committing", topic, partition, offset);
    await consumer.commitOffsets([{ topic, partition, offset }]);
    report("committed", topic, partition);
  }
  const running = consumer
    .subscribe({ topics: subscription.split(","), fromBeginning: true })
    .then(() => consumer.run({ autoCommit: false, eachBatch }));

  return async () => {
    await running;
    release();
    await consumer.disconnect();
    report("left");
  };
}

const leavers = new Map();
readline
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [verb, name, ...words] = line.split(" ");
    if (verb === "join") {
      leavers.set(name, join(name, ...words));
    } else {
      leavers.get(name)();
    }
  })
  .on("close", () => process.exit());
