//! Share groups, under the Java client and Kafka's tools.

mod features;
mod queue;
mod tools;

use harness::shares::BRISK;

/// For Kafka and for Hotspool, as one broker.
fn settings() -> Vec<(&'static str, &'static str)> {
    let alone = [
        ("node.id", "1"),
        ("group.share.max.record.lock.duration.ms", "600000"),
        ("group.share.max.session.timeout.ms", "600000"),
        ("group.share.session.timeout.ms", "600000"),
        ("offsets.topic.num.partitions", "1"),
        ("offsets.topic.replication.factor", "1"),
        ("transaction.state.log.num.partitions", "1"),
        ("transaction.state.log.replication.factor", "1"),
        ("transaction.state.log.min.isr", "1"),
        ("share.coordinator.state.topic.replication.factor", "1"),
        ("share.coordinator.state.topic.min.isr", "1"),
    ];
    [&BRISK[..], &alone].concat()
}
