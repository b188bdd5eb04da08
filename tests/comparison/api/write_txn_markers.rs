//! Markers as an operator writes them, with no coordinator in between.

use harness::requests::topic_name;
use harness::{Batch, Transactor};
use kafka_protocol::messages::WriteTxnMarkersRequest;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};

use super::describe_producers;
use super::idempotence::{PRODUCER, batch};
use crate::suite::Session;

crate::scenarios![epochs_of_markers, several_markers, ending_open_transactions];

fn marker(producer_id: i64, epoch: i16, topics: &[(&str, &[i32])]) -> WritableTxnMarker {
    let topics = topics.iter().map(|(name, partitions)| {
        let topic = WritableTxnMarkerTopic::default().with_name(topic_name(name));
        topic.with_partition_indexes(partitions.to_vec())
    });
    WritableTxnMarker::default()
        .with_producer_id(producer_id.into())
        .with_producer_epoch(epoch)
        .with_topics(topics.collect())
}

fn request(markers: impl IntoIterator<Item = WritableTxnMarker>) -> WriteTxnMarkersRequest {
    WriteTxnMarkersRequest::default().with_markers(Vec::from_iter(markers))
}

fn describe(session: &mut Session, label: &str, partition: i32) {
    session.ask(label, &describe_producers::request(&[("orders", &[partition])]));
}

fn epochs_of_markers(session: &mut Session) {
    session.create("orders", 3, &[]);
    for (partition, (version, transaction_version)) in (0..).zip([(1, 0), (2, 1), (2, 2)]) {
        for (label, epoch, coordinator_epoch, commit, next_sequence) in [
            ("an unknown producer", 3, 5, false, 4),
            ("the same again", 3, 5, true, 0),
            ("after a batch", 3, 5, false, 1),
            ("an older epoch", 2, 5, false, 2),
            ("an older coordinator", 4, 4, false, 3),
            ("both older", 2, 4, false, 4),
            ("both newer", 4, 6, true, 5),
        ] {
            let marker = marker(PRODUCER, epoch, &[("orders", &[partition])])
                .with_coordinator_epoch(coordinator_epoch)
                .with_transaction_result(commit)
                .with_transaction_version(transaction_version);
            let label = format!("{label}, protocol {transaction_version}");
            session.ask_at(version, &label, &request([marker]));
            describe(session, &label, partition);
            session.append(&label, "orders", partition, &batch(3, next_sequence, 1));
        }
        session.append("the marker's epoch", "orders", partition, &batch(4, 0, 1));
        describe(session, "a batch after the marker", partition);
        session.read_back("orders", partition);
    }
}

fn several_markers(session: &mut Session) {
    session.create("orders", 2, &[]);
    session.create("stamped", 1, &[("message.timestamp.type", "LogAppendTime")]);
    session.create("compacted", 1, &[("cleanup.policy", "compact"), ("compression.type", "gzip")]);
    let strange = marker(PRODUCER, 0, &[("orders", &[0, 2, -1]), ("missing", &[0])]);
    session.ask_at_each("among unknown partitions", &request([strange]));
    session.read_back("orders", 0);
    for topic in ["stamped", "compacted"] {
        session.ask_at_each(topic, &request([marker(PRODUCER, 0, &[(topic, &[0])])]));
        session.read_back(topic, 0);
    }
    let both = [PRODUCER, PRODUCER + 1].map(|id| marker(id, 0, &[("orders", &[0, 1])]));
    session.ask_at_each("two markers", &request(both));
    session.ask("no markers", &request([]));
}

fn ending_open_transactions(session: &mut Session) {
    session.start_transaction_coordinator();
    session.create("orders", 2, &[]);
    for (partition, transaction_version) in [(0, 1), (1, 2)] {
        let producer: Transactor = session.transactor(&format!("hanging {partition}"));
        session.write("the first", 12, &producer, partition, producer.claim(Batch::of(["a"]), 0));
        describe(session, "while it is open", partition);
        for epoch in [producer.epoch, producer.epoch + 1] {
            let marker = marker(producer.producer_id, epoch, &[("orders", &[partition])]);
            let label = format!("epoch {epoch}, protocol {transaction_version}");
            session.ask(&label, &request([marker.with_transaction_version(transaction_version)]));
            describe(session, &label, partition);
            session.ask(&label, &session.fetch("orders", [(partition, 0)]).with_isolation_level(1));
        }
        session.end(5, "what the operator has aborted", &producer, false);
    }
}
