// Moves lines of text with kafkajs.
//
// lines.js produce ADDRESS TOPIC CODEC FILE...   the first file to partition 0, and so on
// lines.js consume ADDRESS TOPIC PARTITIONS      prints one partition after another
"use strict";

const fs = require("node:fs");
const zstd = require("@bokuweb/zstd-wasm");
const { CompressionCodecs, CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");
const snappy = require("kafkajs-snappy");
const lz4 = require("lz4-napi");

const LINES_PER_BATCH = 1000;
const NEWLINE = Buffer.from("\n");
const CODECS = {
  none: CompressionTypes.None,
  gzip: CompressionTypes.GZIP,
  snappy: CompressionTypes.Snappy,
  lz4: CompressionTypes.LZ4,
  zstd: CompressionTypes.ZSTD,
};

CompressionCodecs[CODECS.snappy] = snappy;
CompressionCodecs[CODECS.lz4] = () => ({
  compress: ({ buffer }) => lz4.compressFrame(buffer),
  decompress: (buffer) => lz4.decompressFrame(buffer),
});
CompressionCodecs[CODECS.zstd] = () => ({
  compress: ({ buffer }) => Buffer.from(zstd.compress(buffer, 3)),
  decompress: (buffer) => Buffer.from(zstd.decompress(buffer)),
});

function* batchesOf(text) {
  for (let start = 0; start < text.length; ) {
    const lines = [];
    while (start < text.length && lines.length < LINES_PER_BATCH) {
      const end = text.indexOf("\n", start);
      lines.push(text.subarray(start, end));
      start = end + 1;
    }
    yield lines;
  }
}

async function produce(address, topic, codec, ...files) {
  await zstd.init();
  const kafka = new Kafka({ brokers: [address], logLevel: logLevel.ERROR });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const [partition, file] of files.entries()) {
    for (const lines of batchesOf(fs.readFileSync(file))) {
      const messages = lines.map((value) => ({ partition, value }));
      await producer.send({ topic, compression: CODECS[codec], messages });
    }
  }
  await producer.disconnect();
}

// kafkajs consumes only in a group, and each run has one of its own.
async function consume(address, topic, partitions) {
  await zstd.init();
  const kafka = new Kafka({ brokers: [address], logLevel: logLevel.ERROR });
  const consumer = kafka.consumer({ groupId: `lines-${process.pid}`, maxWaitTimeInMs: 10 });
  await consumer.subscribe({ topic, fromBeginning: true });
  const texts = Array.from({ length: Number(partitions) }, () => []);
  const finished = new Set();
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
    const eachBatch = async ({ batch }) => {
      texts[batch.partition].push(Buffer.concat(batch.messages.flatMap(({ value }) => [value, NEWLINE])));
      if (batch.offsetLag() === "0" && finished.add(batch.partition).size === texts.length) {
        resolve();
      }
    };
    consumer.run({ eachBatch }).catch(reject);
  });
  await consumer.disconnect();
  process.stdout.write(Buffer.concat(texts.flat()));
}

({ produce, consume })[process.argv[2]](...process.argv.slice(3));
