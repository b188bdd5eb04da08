// Logs in with kafkajs. tests/security/sasl/clients.rs has the dialogue.
//
// logins.js AUTHORITY TOKEN_URL CASE...
"use strict";

const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

async function run(authority, name, protocol, address, mechanism, username, password) {
  const oauthBearerProvider = async () => ({ value: password });
  const producer = new Kafka({
    clientId: name,
    brokers: [address],
    ssl: protocol === "SASL_SSL" && { ca: fs.readFileSync(authority) },
    sasl: { mechanism: mechanism.toLowerCase(), username, password, oauthBearerProvider },
    reauthenticationThreshold: 500,
    connectionTimeout: 60000,
    authenticationTimeout: 60000,
    retry: { retries: 1 },
    logLevel: logLevel.NOTHING,
  }).producer({ createPartitioner: Partitioners.DefaultPartitioner });
  const send = () => producer.send({ topic: "logins", messages: [{ value: name }] });
  try {
    await producer.connect();
    await send();
    process.stdout.write(`${name} accepted\n`);
    for (;;) {
      await sleep(100);
      // On a crowded machine a session may end before its renewal arrives.
      await send().catch(() => {});
    }
  } catch (error) {
    process.stdout.write(`${name} refused ${error}\n`);
  }
}

for (const words of process.argv.slice(4)) {
  run(process.argv[2], ...words.split(","));
}
