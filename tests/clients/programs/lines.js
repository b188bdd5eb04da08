// Sends the lines of the first file to partition 0, those of the second to partition 1, and so on.
// Usage: lines.js produce ADDRESS TOPIC CODEC FILE...
"use strict";

const fs = require("node:fs");
const zstd = require("@bokuweb/zstd-wasm");
const { CompressionCodecs, CompressionTypes, Kafka, Partitioners, logLevel } = require("kafkajs");
const snappy = require("kafkajs-snappy");
const lz4 = require("lz4-napi");

const LINES_PER_BATCH = 1000;
const CODECS = {
  none: CompressionTypes.None,
  gzip: CompressionTypes.GZIP,
  snappy: CompressionTypes.Snappy,
  lz4: CompressionTypes.LZ4,
  zstd: CompressionTypes.ZSTD,
};

CompressionCodecs[CODECS.snappy] = snappy;
CompressionCodecs[CODECS.lz4] = () => ({ compress: ({ buffer }) => lz4.compressFrame(buffer) });
CompressionCodecs[CODECS.zstd] = () => ({
  compress: ({ buffer }) => Buffer.from(zstd.compress(buffer, 3)),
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

({ produce })[process.argv[2]](...process.argv.slice(3));
