//! Produce requests from idempotent producers.

use harness::requests::delete_topics;
use harness::{Batch, Codec, Record};
use kafka_protocol::messages::ProduceRequest;

use crate::suite::{Session, noise};

crate::scenarios![
    sequences,
    retries,
    epochs,
    unknown_producers,
    wrapping,
    in_flight,
    recreated_topic
];

/// Far above the ids that either broker hands out while the suite runs.
pub const PRODUCER: i64 = 1_000_000;

pub fn batch(epoch: i16, sequence: i32, records: usize) -> Batch {
    Batch::of(vec!["value"; records]).producer(PRODUCER, epoch, sequence)
}

/// Each step is a label, an epoch, a first sequence and a record count.
fn send_each(session: &mut Session, partition: i32, steps: &[(&str, i16, i32, usize)]) {
    for (label, epoch, sequence, records) in steps {
        session.append(label, "orders", partition, &batch(*epoch, *sequence, *records));
    }
    session.read_back("orders", partition);
}

fn sequences(session: &mut Session) {
    session.create("orders", 2, &[]);
    let steps = [
        ("the first", 0, 0, 3),
        ("the next", 0, 3, 2),
        ("a gap", 0, 6, 1),
        ("inside an earlier batch", 0, 1, 1),
        ("an earlier start, longer", 0, 3, 3),
        ("an earlier start, shorter", 0, 3, 1),
        ("the next after refusals", 0, 5, 1),
    ];
    send_each(session, 0, &steps);
    send_each(session, 1, &[("another partition counts anew", 0, 0, 1)]);
    session.ask_at_each("a gap", &session.produce("orders", [(0, batch(0, 50, 1).encode())]));
    session.append("another producer", "orders", 0, &batch(0, 0, 1).producer(PRODUCER + 1, 0, 0));
}

fn retries(session: &mut Session) {
    session.create("orders", 1, &[]);
    for label in ["new", "again"] {
        for sequence in 0..7 {
            session.append(
                &format!("batch {sequence}, {label}"),
                "orders",
                0,
                &batch(0, sequence * 2, 2),
            );
        }
    }
    session
        .ask_at_each("the last again", &session.produce("orders", [(0, batch(0, 12, 2).encode())]));
    let other = Batch::new([Record::new("x").at(5), Record::new("y").at(6)]).codec(Codec::Gzip);
    session.append(
        "other records, the same sequences",
        "orders",
        0,
        &other.producer(PRODUCER, 0, 12),
    );
    session.read_back("orders", 0);

    session.create("stamped", 1, &[("message.timestamp.type", "LogAppendTime")]);
    for label in ["new", "again, with its first time"] {
        session.append(label, "stamped", 0, &batch(0, 0, 2));
    }
}

fn epochs(session: &mut Session) {
    session.create("orders", 1, &[]);
    let steps = [
        ("epoch 2", 2, 0, 2),
        ("an older epoch", 1, 2, 1),
        ("a newer epoch that counts on", 3, 2, 1),
        ("a newer epoch from zero", 3, 0, 2),
        ("a retry from the older epoch", 2, 0, 2),
        ("the greatest epoch", i16::MAX, 0, 1),
    ];
    send_each(session, 0, &steps);
    session.ask_at_each("fenced", &session.produce("orders", [(0, batch(0, 0, 1).encode())]));
}

fn unknown_producers(session: &mut Session) {
    session.create("orders", 3, &[]);
    send_each(session, 0, &[("an empty log, not from zero", 0, 17, 2), ("the next", 0, 19, 1)]);
    send_each(session, 1, &[("an empty log, a later epoch, not from zero", 4, 17, 2)]);
    session.append("a plain batch", "orders", 2, &Batch::of(["value"]));
    send_each(
        session,
        2,
        &[("a log with records, not from zero", 0, 17, 2), ("the next", 0, 19, 1)],
    );
}

fn wrapping(session: &mut Session) {
    session.create("orders", 2, &[]);
    (0..2).for_each(|partition| {
        session.append("a plain batch", "orders", partition, &Batch::of(["value"]))
    });
    send_each(
        session,
        0,
        &[("up to the greatest", 0, i32::MAX - 1, 2), ("not zero", 0, 1, 1), ("zero", 0, 0, 1)],
    );
    let steps = [
        ("across the greatest", 0, i32::MAX - 1, 4),
        ("again", 0, i32::MAX - 1, 4),
        ("zero", 0, 0, 1),
        ("the next", 0, 2, 1),
    ];
    send_each(session, 1, &steps);
}

/// Small and large batches take different paths to the disk, and must keep their order.
fn in_flight(session: &mut Session) {
    session.create("orders", 2, &[]);
    let sequences = [0, 1, 1, 2, 4, 3, 0, 4, 5];
    for sequence in sequences {
        let value = noise(sequence as u64, if sequence % 2 == 1 { 200_000 } else { 20 });
        let batch = Batch::of([value]).producer(PRODUCER, 0, sequence).encode();
        session.send(12, &session.produce("orders", [(0, batch.clone()), (1, batch)]));
    }
    for sequence in sequences {
        session.receive::<ProduceRequest>(12, &format!("sequence {sequence}"));
    }
    (0..2).for_each(|partition| session.read_back("orders", partition));
}

fn recreated_topic(session: &mut Session) {
    session.create("orders", 1, &[]);
    send_each(session, 0, &[("before", 3, 0, 2)]);
    let stale = session.produce("orders", [(0, batch(3, 2, 1).encode())]);
    session.ask_at(5, "delete", &delete_topics(["orders"]));
    session.ask_from(12, "deleted", &stale);
    session.create("orders", 1, &[]);
    session.ask("the old id", &stale);
    send_each(session, 0, &[("counting on", 3, 2, 1), ("an older epoch from zero", 0, 0, 2)]);
}
