// Sends its topic's name to partition 0 with kafkajs, and prints the first record there.
//
// round_trip.js ADDRESS TOPIC [NAME=VALUE]...   the names are librdkafka's
"use strict";

const fs = require("node:fs");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

function security(settings) {
  const file = (name) => settings[name] && fs.readFileSync(settings[name]);
  const ca = file("ssl.ca.location");
  return { ssl: ca && { ca, cert: file("ssl.certificate.location"), key: file("ssl.key.location") } };
}

async function main(address, topic, ...pairs) {
  const settings = Object.fromEntries(pairs.map((pair) => pair.split(/=(.*)/s, 2)));
  const kafka = new Kafka({ brokers: [address], logLevel: logLevel.NOTHING, ...security(settings) });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  await producer.send({ topic, messages: [{ partition: 0, value: topic }] });
  await producer.disconnect();

  const consumer = kafka.consumer({ groupId: topic, maxWaitTimeInMs: 10 });
  await consumer.subscribe({ topic, fromBeginning: true });
  const value = await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error));
    consumer.run({ eachMessage: async ({ message }) => resolve(message.value) }).catch(reject);
  });
  await consumer.disconnect();
  process.stdout.write(`${value}\n`);
}

main(...process.argv.slice(2));
