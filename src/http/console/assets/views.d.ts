// What the broker sends: the types of views.rs, cluster.rs and brokers.rs. Rates are per second.

type Figures<Keys extends string> = Record<Keys, number | null>;
type Throughput = Figures<"produced_bytes" | "produced_records" | "consumed_bytes">;
type Lag = Figures<"lag_records" | "lag_seconds">;

export type Shard = Figures<"load" | "stalls" | "replicas" | "connections" | "requests"> &
  Figures<"produced_bytes"> & { cache_used_bytes: number; cache_capacity_bytes: number };

export type Disk = Figures<"size_bytes" | "available_bytes" | "log_bytes"> & {
  path: string;
  state: string;
};

export type Broker = Throughput &
  Figures<"replicas" | "leaders" | "requests" | "connections"> & {
    id: number;
    address: string | null;
    rack: string | null;
    state: string;
    shards: (Shard | null)[];
    disks: Disk[];
  };

export type Cluster = Throughput &
  Lag &
  Figures<"controller" | "size_bytes"> &
  Record<"node" | "taken_ms" | "topics" | "partitions" | "groups", number> &
  Record<"under_replicated" | "offline", number> & {
    id: string;
    version: string;
    trouble: string | null;
    lacks_groups: boolean;
    brokers: Broker[];
  };

export type Topic = Throughput &
  Lag &
  Figures<"partitions" | "replication_factor" | "under_replicated" | "offline" | "size_bytes"> & {
    name: string;
    is_internal: boolean;
  };

export type Partition = Figures<"leader" | "shard" | "start_offset" | "end_offset"> &
  Figures<"size_bytes" | "produced_records"> & {
    name: string;
    replicas: number[];
    in_sync: number[];
    is_moving: boolean;
  };

export type Group = Lag &
  Figures<"coordinator" | "members" | "topics" | "retention_ratio"> &
  Record<"name" | "kind" | "state", string>;

export type Offset = Lag &
  Figures<"committed" | "retention_ratio"> & { name: string; partition: number };

export type Member = Record<"id" | "client" | "host", string>;
