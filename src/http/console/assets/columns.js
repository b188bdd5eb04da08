// The columns of each table.

import { badge, element, link, meter } from "./elements.js";
import { byteRate, bytes, duration, exact, id, percent, rate } from "./format.js";
import { figure } from "./table.js";

/** @import { Tone } from "./elements.js" */
/** @import { Column } from "./table.js" */
/** @import { Broker, Disk, Group, Member, Offset, Partition, Shard, Topic } from "./views.js" */

/** @type {Record<string, Tone>} */
const TONES = {
  active: "good",
  online: "good",
  Stable: "good",
  Empty: "quiet",
  fenced: "bad",
  failed: "bad",
  full: "bad",
};

/** @type {Column<{ state: string }>} */
const STATE = { title: "State", cell: (row) => badge(row.state, TONES[row.state] ?? "warn") };

/** @type {Column<{ retention_ratio: number | null }>} */
const RETENTION = {
  title: "Retention used",
  sort: "retention_ratio",
  cell: (row) => meter(row.retention_ratio, 0.8),
};

const PRODUCED = figure("Produced", "produced_bytes", byteRate);
const CONSUMED = figure("Consumed", "consumed_bytes", byteRate);
const RECORDS = figure("Records", "produced_records", rate);
const SIZE = figure("Size", "size_bytes", bytes);
const LAG = [figure("Lag", "lag_records", exact), figure("Behind by", "lag_seconds", duration)];
const SERVING = [figure("Connections", "connections", exact), figure("Requests", "requests", rate)];

/** @type {Column<{ name: string }>} */
const TOPIC = { title: "Topic", sort: "name", cell: (row) => link("topic", row.name) };

/** @type {Column<{ name: string }>} */
const GROUP = { title: "Group", sort: "name", cell: (row) => link("group", row.name) };

/** @param {Topic} topic */
function healthOf({ offline, under_replicated, is_internal }) {
  if (offline) return badge(`${offline} offline`, "bad");
  if (under_replicated) return badge(`${under_replicated} under-replicated`, "warn");
  return is_internal ? badge("internal", "quiet") : badge("in sync", "good");
}

/** @param {Partition} partition */
function replicasOf({ replicas, in_sync, is_moving }) {
  const badges = replicas.map((node) =>
    in_sync.includes(node) ? badge(id(node), "good") : badge(`${node} behind`, "bad"),
  );
  return element("span", "", ...badges, is_moving ? badge("moving", "warn") : "");
}

/** @type {Column<Broker & { is_controller: boolean }>[]} */
export const BROKERS = [
  { title: "Broker", cell: (row) => id(row.id) },
  {
    title: "State",
    cell: (row) =>
      element("span", "", STATE.cell(row), row.is_controller ? badge("controller", "quiet") : ""),
  },
  { title: "Address", cell: (row) => row.address ?? "" },
  { title: "Rack", cell: (row) => row.rack ?? "–" },
  figure("Replicas", "replicas", exact),
  figure("Leaders", "leaders", exact),
  ...SERVING,
  PRODUCED,
  CONSUMED,
];

/** @type {Column<Shard & { broker: number, shard: number }>[]} */
export const SHARDS = [
  { title: "Broker", cell: (row) => id(row.broker) },
  { title: "Shard", cell: (row) => id(row.shard) },
  { title: "CPU", cell: (row) => meter(row.load, 0.9) },
  {
    title: "Tail cache",
    cell: ({ cache_used_bytes: used, cache_capacity_bytes: capacity }) =>
      meter(used / capacity, Infinity, `${bytes(used)} of ${bytes(capacity)}`),
  },
  figure("Stalls", "stalls", exact),
  figure("Replicas", "replicas", exact),
  ...SERVING,
  PRODUCED,
];

/** @type {Column<Disk & { broker: number }>[]} */
export const DISKS = [
  { title: "Broker", cell: (row) => id(row.broker) },
  { title: "Directory", cell: (row) => row.path },
  STATE,
  {
    title: "File system",
    cell: ({ size_bytes: size, available_bytes: available }) => {
      const used = size ? 1 - Number(available) / size : null;
      return meter(used, 0.85, `${percent(used)} of ${bytes(size)}`);
    },
  },
  figure("Available", "available_bytes", bytes),
  figure("Segments", "log_bytes", bytes),
];

/** @type {Column<Topic>[]} */
export const TOPICS = [
  TOPIC,
  { title: "State", sort: "under_replicated", cell: healthOf },
  figure("Partitions", "partitions", exact),
  figure("Replicas", "replication_factor", exact),
  SIZE,
  RECORDS,
  PRODUCED,
  CONSUMED,
  figure("Largest lag", "lag_records", exact),
];

/** @type {Column<Topic>[]} */
export const BUSIEST_TOPICS = [TOPIC, PRODUCED, CONSUMED];

/** @type {Column<Partition>[]} */
export const PARTITIONS = [
  { title: "Partition", sort: "name", cell: (row) => row.name },
  { title: "Replicas", cell: replicasOf },
  figure("Leader", "leader", id),
  figure("Shard", "shard", id),
  figure("Start offset", "start_offset", exact),
  figure("End offset", "end_offset", exact),
  SIZE,
  RECORDS,
];

/** @type {Column<Group>[]} */
export const GROUPS = [
  GROUP,
  STATE,
  { title: "Protocol", cell: (row) => row.kind },
  figure("Members", "members", exact),
  figure("Topics", "topics", exact),
  ...LAG,
  RETENTION,
];

/** @type {Column<Group>[]} */
export const LAGGING_GROUPS = [GROUP, ...LAG];

/** @type {Column<Offset>[]} */
export const OFFSETS = [
  TOPIC,
  { title: "Partition", isNumber: true, cell: (row) => id(row.partition) },
  figure("Committed", "committed", exact),
  ...LAG,
  RETENTION,
];

/** @type {Column<Member>[]} */
export const MEMBERS = [
  { title: "Client", cell: (row) => row.client },
  { title: "Host", cell: (row) => row.host },
  { title: "Member", cell: (row) => row.id },
];
