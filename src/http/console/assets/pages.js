// Each page builds its parts once, and then shows each view that is fetched for it.

import * as columns from "./columns.js";
import { element, refill, tile } from "./elements.js";
import { byteRate, bytes, duration, exact, id, percent, rate, short } from "./format.js";
import { Plot } from "./plot.js";
import { PagedTable, Table } from "./table.js";

/** @import { Column, Rows } from "./table.js" */
/** @import { Cluster, Group, Member, Offset, Partition, Topic } from "./views.js" */

/**
 * @typedef {object} Page
 * @property {Node[]} parts
 * @property {Record<string, string | number>} [query]
 * @property {(detail: never, cluster: Cluster) => void} show
 */

const TOP_ROWS = 8;

const throughputPlot = () => new Plot("Throughput", ["Produced", "Consumed"], byteRate);
/** @param {string} series */
const lagPlot = (series) => new Plot("Consumer lag", [series], short);

/** @param {{ node: Node }[]} parts */
const pair = (...parts) => element("div", "pair", ...parts.map((part) => part.node));

/**
 * @param {string} kind
 * @param {string} name
 */
const title = (kind, name) => element("h1", "", element("small", "", kind), name);

/** @param {Cluster | Topic} counts */
const troubleTiles = ({ under_replicated, offline }) => [
  tile("Under-replicated", exact(under_replicated), under_replicated ? "warn" : ""),
  tile("Offline", exact(offline), offline ? "bad" : ""),
];

const clusterPlots = { throughput: throughputPlot(), lag: lagPlot("Records, of all groups") };

/**
 * The overview's plots go on while another page is open.
 * @param {Cluster} cluster
 */
export function record(cluster) {
  clusterPlots.throughput.add(cluster.taken_ms, cluster.produced_bytes, cluster.consumed_bytes);
  clusterPlots.lag.add(cluster.taken_ms, cluster.lag_records);
}

/** @returns {Page} */
function overview() {
  const tiles = element("div", "tiles");
  const topics = new Table("Busiest topics", columns.BUSIEST_TOPICS);
  const groups = new Table("Groups furthest behind", columns.LAGGING_GROUPS);
  return {
    parts: [tiles, pair(clusterPlots.throughput, clusterPlots.lag), pair(topics, groups)],
    /** @param {{ topics: Rows<Topic>, groups: Rows<Group> }} detail */
    show(detail, cluster) {
      const up = cluster.brokers.filter((broker) => broker.state !== "fenced").length;
      const all = cluster.brokers.length;
      refill(tiles, [
        tile("Brokers up", `${up} of ${all}`, up < all ? "bad" : "good"),
        tile("Topics", exact(cluster.topics)),
        tile("Partitions", exact(cluster.partitions)),
        ...troubleTiles(cluster),
        tile("Groups", exact(cluster.groups)),
        tile("Size", bytes(cluster.size_bytes)),
        tile("Records", rate(cluster.produced_records)),
      ]);
      topics.show(detail.topics.rows.slice(0, TOP_ROWS));
      groups.show(detail.groups.rows.slice(0, TOP_ROWS));
    },
  };
}

/** @returns {Page} */
function brokers() {
  const list = new Table("Brokers", columns.BROKERS);
  const shards = new Table("Shards", columns.SHARDS);
  const disks = new Table("Disks", columns.DISKS);
  return {
    parts: [list.node, shards.node, disks.node],
    show(_, { brokers, controller }) {
      list.show(brokers.map((it) => ({ ...it, is_controller: it.id === controller })));
      shards.show(
        brokers.flatMap(({ id: broker, shards }) =>
          shards.flatMap((it, shard) => (it ? [{ ...it, broker, shard }] : [])),
        ),
      );
      disks.show(brokers.flatMap((it) => it.disks.map((disk) => ({ ...disk, broker: it.id }))));
    },
  };
}

/**
 * @template Row
 * @param {string} heading
 * @param {Column<Row>[]} shown
 * @returns {(refresh: () => void) => Page}
 */
const listing = (heading, shown) => (refresh) => {
  const table = new PagedTable(heading, shown, refresh);
  return {
    parts: [table.node],
    query: table.query,
    /** @param {{ table: Rows<Row> }} detail */
    show: (detail) => table.show(detail.table),
  };
};

/**
 * @param {() => void} refresh
 * @param {string} name
 * @returns {Page}
 */
function topic(refresh, name) {
  const [tiles, throughput] = [element("div", "tiles"), throughputPlot()];
  const lag = lagPlot("Records, of the group furthest behind");
  const partitions = new PagedTable("Partitions", columns.PARTITIONS, refresh);
  const groups = new Table("Groups", columns.GROUPS);
  return {
    parts: [title("Topic", name), tiles, pair(throughput, lag), groups.node, partitions.node],
    query: partitions.query,
    /** @param {{ topic: Topic, table: Rows<Partition>, groups: Rows<Group> }} detail */
    show({ topic, ...detail }, { taken_ms }) {
      refill(tiles, [
        tile("Partitions", exact(topic.partitions)),
        tile("Replicas", exact(topic.replication_factor)),
        ...troubleTiles(topic),
        tile("Size", bytes(topic.size_bytes)),
        tile("Records", rate(topic.produced_records)),
      ]);
      throughput.add(taken_ms, topic.produced_bytes, topic.consumed_bytes);
      lag.add(taken_ms, topic.lag_records);
      partitions.show(detail.table);
      groups.show(detail.groups.rows);
    },
  };
}

/**
 * @param {() => void} refresh
 * @param {string} name
 * @returns {Page}
 */
function group(refresh, name) {
  const [tiles, lag] = [element("div", "tiles"), lagPlot("Records")];
  const age = new Plot("Behind by", ["Oldest unread record"], duration);
  const offsets = new PagedTable("Offsets", columns.OFFSETS, refresh);
  const members = new Table("Members", columns.MEMBERS);
  return {
    parts: [title("Group", name), tiles, pair(lag, age), members.node, offsets.node],
    query: offsets.query,
    /** @param {{ group: Group, table: Rows<Offset>, members: Member[] }} detail */
    show({ group, ...detail }, { taken_ms }) {
      const used = group.retention_ratio;
      refill(tiles, [
        tile("State", group.state.replace("Rebalance", "")),
        tile("Protocol", group.kind),
        tile("Coordinator", `Broker ${id(group.coordinator)}`),
        tile("Members", exact(group.members)),
        tile("Lag", exact(group.lag_records)),
        tile("Retention used", percent(used), Number(used) >= 0.8 ? "bad" : ""),
      ]);
      lag.add(taken_ms, group.lag_records);
      age.add(taken_ms, group.lag_seconds);
      offsets.show(detail.table);
      members.show(detail.members);
    },
  };
}

/** @type {Record<string, (refresh: () => void, name: string) => Page>} */
export const PAGES = {
  overview,
  brokers,
  topics: listing("Topics", columns.TOPICS),
  topic,
  groups: listing("Groups", columns.GROUPS),
  group,
};
