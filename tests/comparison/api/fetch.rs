use std::time::{Duration, Instant};

use harness::{Batch, Codec};
use kafka_protocol::messages::fetch_request::ReplicaState;
use kafka_protocol::messages::{FetchRequest, ProduceRequest};

use crate::suite::{Session, noise};

crate::scenarios![
    every_version,
    offsets,
    unknown_topics_and_partitions,
    size_limits,
    rolled_segments,
    zstd_and_old_versions,
    leader_epochs,
    replica_ids,
    returns_at_once,
    waits,
];

/// Longer than the client's patience: a fetch that wrongly waits this long fails its scenario.
pub const FOREVER_MS: i32 = 600_000;

/// Three batches of three records, 1,000 bytes or so each, in every partition.
pub fn fill(session: &mut Session, topic: &str, partitions: i32) {
    session.create(topic, partitions, &[]);
    for partition in 0..partitions {
        for seed in 0..3 {
            session.append_aside(topic, partition, &thousand_bytes(seed));
        }
    }
}

pub fn thousand_bytes(seed: u64) -> Batch {
    let batch = Batch::of(vec![noise(seed, 304); 3]);
    assert_eq!(batch.encode().len(), 1000);
    batch
}

fn every_version(session: &mut Session) {
    fill(session, "orders", 2);
    session.create("empty", 1, &[]);
    let mut request = session.fetch("orders", [(1, 6), (0, 9)]);
    request.topics.extend(session.fetch("empty", [(0, 0)]).topics);
    session.ask_at_each("read_uncommitted", &request);
    session.ask_at_each("read_committed", &request.clone().with_isolation_level(1));
    session.ask("an unknown isolation level", &request.clone().with_isolation_level(2));
    session.ask("from a rack", &request.with_rack_id("south".into()));
}

fn offsets(session: &mut Session) {
    fill(session, "orders", 1);
    for offset in [0, 1, 2, 3, 8, 9, 10, -1, -2, i64::MAX, i64::MIN] {
        session.ask(&format!("offset {offset}"), &session.fetch("orders", [(0, offset)]));
    }
    session.ask_at_each("past the end", &session.fetch("orders", [(0, 10)]));
    session.ask(
        "past the end, read_committed",
        &session.fetch("orders", [(0, 10)]).with_isolation_level(1),
    );
    session.create("empty", 1, &[]);
    session.ask("past the end of nothing", &session.fetch("empty", [(0, 1)]));
}

fn unknown_topics_and_partitions(session: &mut Session) {
    fill(session, "orders", 2);
    let mut request = session.fetch("missing", [(0, 0)]);
    request.topics.extend(session.fetch("orders", [(2, 0), (1, 9), (-1, 0), (0, 9)]).topics);
    session.ask_at_each("among known ones", &request);
    session.ask_at(12, "an illegal name", &session.fetch("..", [(0, 0)]));
    session.ask_at_each("no topics", &FetchRequest::default());
    session.ask("no partitions", &session.fetch("orders", []));
    session.ask("one partition twice", &session.fetch("orders", [(0, 0), (1, 9), (0, 6)]));
    let mut request = session.fetch("orders", [(1, 9)]);
    request.topics.extend(session.fetch("orders", [(0, 9)]).topics);
    session.ask("one topic twice", &request);
    request.topics[0].topic_id = uuid::Uuid::nil();
    session.ask("the zero id", &request);
}

fn size_limits(session: &mut Session) {
    fill(session, "orders", 4);
    let plenty = 1 << 20;
    let each = [-1, 0, 1, 999, 1000, 1001, 1999, 2000, 2500];
    let limits =
        each.map(|limit| (plenty, limit)).into_iter().chain(each.map(|limit| (limit, plenty)));
    for (max_bytes, partition_max_bytes) in
        limits.chain([(1, 1), (4000, plenty), (3000, 2000), (3000, 1500)])
    {
        // The first partition has nothing to give, so the second is the one that may exceed.
        let mut request =
            session.fetch("orders", [(3, 9), (1, 1), (0, 0), (2, 3)]).with_max_bytes(max_bytes);
        for partition in &mut request.topics[0].partitions {
            partition.partition_max_bytes = partition_max_bytes;
        }
        session.ask(&format!("{max_bytes} bytes in all, {partition_max_bytes} each"), &request);
    }
}

fn rolled_segments(session: &mut Session) {
    session.create("orders", 1, &[("segment.bytes", "1048576")]);
    let sizes =
        [100, 300_000, 5000, 140_000, 70, 600_000, 131_072, 9000, 1_000_000, 40, 90_000, 200];
    for (seed, size) in (0..).zip(sizes.repeat(2)) {
        session.append(
            &format!("{size} bytes"),
            "orders",
            0,
            &Batch::of([noise(seed, size), vec![1]]),
        );
    }
    read_everywhere(session, "fresh");
    session.fill_memory();
    read_everywhere(session, "old");
}

fn read_everywhere(session: &mut Session, age: &str) {
    for limit in [1, 150_000, i32::MAX] {
        for offset in (0..=48).step_by(3) {
            let mut request = session.fetch("orders", [(0, offset)]);
            request.topics[0].partitions[0].partition_max_bytes = limit;
            session.ask(&format!("{limit} {age} bytes from offset {offset}"), &request);
        }
    }
    let request = session.fetch("orders", [(0, 0)]).with_min_bytes(10 << 20).with_max_wait_ms(300);
    session.ask("more than a closed segment holds", &request);
}

fn zstd_and_old_versions(session: &mut Session) {
    for (topic, compression) in [("by-topic", "zstd"), ("by-producer", "producer")] {
        session.create(topic, 1, &[("compression.type", compression)]);
        session.ask_at(9, &format!("{topic}, empty"), &session.fetch(topic, [(0, 0)]));
        session.append_aside(topic, 0, &Batch::of(["value"]).codec(Codec::Zstd));
        session.ask_at_each(topic, &session.fetch(topic, [(0, 0)]));
    }
}

fn leader_epochs(session: &mut Session) {
    fill(session, "orders", 1);
    session.create("empty", 1, &[]);
    for epoch in [-2, -1, 0, 1] {
        let mut request = session.fetch("orders", [(0, 9)]);
        request.topics[0].partitions[0].current_leader_epoch = epoch;
        session.ask_from(9, &format!("current epoch {epoch}"), &request);
    }
    for (topic, offset) in
        [("orders", 6), ("orders", 9), ("orders", 12), ("orders", -1), ("empty", 0), ("empty", 2)]
    {
        for epoch in [-2, 0, 1] {
            let mut request = session.fetch(topic, [(0, offset)]);
            request.topics[0].partitions[0].last_fetched_epoch = epoch;
            session.ask(&format!("{topic} at {offset}, last fetched epoch {epoch}"), &request);
        }
    }
}

fn replica_ids(session: &mut Session) {
    fill(session, "orders", 1);
    for replica in [-2, 7] {
        let request = session.fetch("orders", [(0, 6)]);
        let label = format!("replica {replica}");
        session.ask_at(12, &label, &request.clone().with_replica_id(replica.into()));
        let mut request =
            request.with_replica_state(ReplicaState::default().with_replica_id(replica.into()));
        session.ask(&label, &request);
        request.topics[0].partitions[0].current_leader_epoch = 0;
        session.ask(&format!("{label}, with the leader's epoch"), &request);
    }
}

fn returns_at_once(session: &mut Session) {
    fill(session, "orders", 2);
    let mut diverging = session.fetch("orders", [(0, 9), (1, 12)]);
    diverging.topics[0].partitions[1].last_fetched_epoch = 0;
    for (label, min_bytes, request) in [
        ("nothing is enough", 0, session.fetch("orders", [(0, 9)])),
        ("enough", 1000, session.fetch("orders", [(0, 6)])),
        ("enough together", 2000, session.fetch("orders", [(0, 6), (1, 6)])),
        ("out of range", 1, session.fetch("orders", [(0, 9), (1, 10)])),
        ("an unknown topic", 1, session.fetch("missing", [(0, 0)])),
        ("a diverging epoch", 1, diverging),
        ("no topics", 1, FetchRequest::default()),
    ] {
        session.ask(label, &request.with_min_bytes(min_bytes).with_max_wait_ms(FOREVER_MS));
    }
    session.ask(
        "a negative wait",
        &session.fetch("orders", [(0, 9)]).with_min_bytes(1).with_max_wait_ms(-1),
    );
}

/// Compares whether the fetch was held until its deadline.
pub fn ask_with_deadline(session: &mut Session, label: &str, request: FetchRequest) {
    let start = Instant::now();
    session.ask(label, &request.with_max_wait_ms(300));
    // Kafka's timer rounds to milliseconds.
    session.observe(&format!("{label}: waited"), start.elapsed() > Duration::from_millis(295));
}

fn waits(session: &mut Session) {
    fill(session, "orders", 4);
    ask_with_deadline(
        session,
        "nothing comes",
        session.fetch("orders", [(0, 9)]).with_min_bytes(1),
    );
    ask_with_deadline(
        session,
        "too little",
        session.fetch("orders", [(0, 6)]).with_min_bytes(1001),
    );

    let mut ends = [9; 4];
    for (woken_by, min_bytes) in [(vec![0], 1), (vec![3], 1), (vec![1, 2, 1], 2500)] {
        let request = session.fetch("orders", (0..).zip(ends));
        session.send(17, &request.with_min_bytes(min_bytes).with_max_wait_ms(FOREVER_MS));
        for &partition in &woken_by {
            session.append_aside("orders", partition, &thousand_bytes(9));
            ends[partition as usize] += 3;
        }
        session.receive::<FetchRequest>(17, &format!("woken by partitions {woken_by:?}"));
    }

    session
        .send(17, &session.fetch("orders", [(0, ends[0])]).with_min_bytes(1).with_max_wait_ms(300));
    session.send(12, &session.produce("orders", [(0, thousand_bytes(9).encode())]));
    session.receive::<FetchRequest>(17, "with a produce behind it");
    session.receive::<ProduceRequest>(12, "behind a waiting fetch");
}
