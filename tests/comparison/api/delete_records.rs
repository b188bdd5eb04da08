use harness::requests::{delete_records, list_offsets};
use harness::{Batch, Codec, Record};
use kafka_protocol::messages::DeleteRecordsRequest;

use super::offset_for_leader_epoch;
use crate::suite::Session;

crate::scenarios![offsets, refusals, reads_after_a_deletion, writes_after_a_deletion];

/// Three batches of three records, whose times rise by 10 with each offset.
fn fill(session: &mut Session, topic: &str, partition: i32) {
    for (first, codec) in [(0, Codec::None), (3, Codec::Lz4), (6, Codec::None)] {
        let record =
            |offset: i64| Record::new("value").key("key").at(Record::TIMESTAMP + 10 * offset);
        session.append_aside(
            topic,
            partition,
            &Batch::new((first..first + 3).map(record)).codec(codec),
        );
    }
}

fn offsets(session: &mut Session) {
    session.create("orders", 4, &[]);
    for version in session.versions::<DeleteRecordsRequest>() {
        let partition = version.into();
        fill(session, "orders", partition);
        for offset in [0, 4, 2, 10, -2, i64::MAX, i64::MIN, 6, -1, 9] {
            let request = delete_records("orders", [(partition, offset), (3, offset)]);
            session.ask_at(version, &format!("up to {offset}"), &request);
        }
    }
    fill(session, "orders", 3);
    session.ask("a partition twice", &delete_records("orders", [(3, 2), (3, 1)]));
    session.ask("with no time to wait", &delete_records("orders", [(3, 3)]).with_timeout_ms(0));
    session.ask("with a negative timeout", &delete_records("orders", [(3, 4)]).with_timeout_ms(-1));
}

fn refusals(session: &mut Session) {
    session.create_internal("__consumer_offsets");
    let mut request = delete_records("__consumer_offsets", [(0, 0), (9, 0)]);
    for (topic, policy) in [("compacted", "compact"), ("both", "compact,delete"), ("neither", "")] {
        session.create(topic, 1, &[("cleanup.policy", policy)]);
        fill(session, topic, 0);
        request.topics.extend(delete_records(topic, [(0, 2), (1, 2), (-1, 2)]).topics);
    }
    for topic in ["missing", ".."] {
        request.topics.extend(delete_records(topic, [(0, 0)]).topics);
    }
    session.ask_at_each("among known ones", &request);
    session.ask("past the end of a compacted topic", &delete_records("compacted", [(0, 99)]));
    session.ask("no partitions", &delete_records("both", []));
    session.ask("no topics", &DeleteRecordsRequest::default());
}

fn reads_after_a_deletion(session: &mut Session) {
    session.create("orders", 1, &[]);
    fill(session, "orders", 0);
    for start in [3, 4, 9] {
        session.ask(&format!("up to {start}"), &delete_records("orders", [(0, start)]));
        for offset in [0, start - 1, start] {
            let fetch = session.fetch("orders", [(0, offset)]);
            session.ask_at_each(&format!("offset {offset} of a log from {start}"), &fetch);
            let fetch = fetch.with_isolation_level(1);
            session.ask(&format!("offset {offset} of a log from {start}, committed"), &fetch);
        }
        let times = [0, 35, 45].map(|time| Record::TIMESTAMP + time);
        for time in [-4, -3, -2, -1].into_iter().chain(times) {
            // Whether the last segment is still there depends on Kafka's next retention check.
            if (start, time) != (9, -3) {
                let label = format!("time {time} in a log from {start}");
                session.ask_at_each(&label, &list_offsets("orders", [(0, time)]));
            }
        }
        for epoch in [-1, 0, 1] {
            let request = offset_for_leader_epoch::request("orders", &[0], -1, epoch);
            session.ask_at_each(&format!("epoch {epoch} of a log from {start}"), &request);
        }
    }
}

fn writes_after_a_deletion(session: &mut Session) {
    session.create("orders", 1, &[("cleanup.policy", "compact,delete")]);
    let id = session.side().producer_id().unwrap();
    let keyed = |sequence| Batch::new([Record::new("value").key("key")]).producer(id, 0, sequence);
    (0..3).for_each(|sequence| session.append_aside("orders", 0, &keyed(sequence)));
    session.ask("all records", &delete_records("orders", [(0, -1)]));
    session.append("a retry of a deleted batch", "orders", 0, &keyed(2));
    session.append("a skipped sequence", "orders", 0, &keyed(4));
    session.append("the next sequence", "orders", 0, &keyed(3));
    for (label, batch) in
        [("accepted", Record::new("value").key("key")), ("keyless", Record::new("value"))]
    {
        let request = session.produce("orders", [(0, Batch::new([batch]).encode())]);
        session.ask_from(3, label, &request);
    }
    session.ask("what is left", &session.fetch("orders", [(0, 3)]));
}
