use harness::Batch;
use harness::requests::topic_name;
use kafka_protocol::messages::DescribeProducersRequest;
use kafka_protocol::messages::describe_producers_request::TopicRequest;

use super::idempotence::{PRODUCER, batch};
use crate::suite::Session;

crate::scenarios![active_producers, unknown_topics_and_partitions];

pub fn request(topics: &[(&str, &[i32])]) -> DescribeProducersRequest {
    let topics = topics.iter().map(|(name, partitions)| {
        TopicRequest::default()
            .with_name(topic_name(name))
            .with_partition_indexes(partitions.to_vec())
    });
    DescribeProducersRequest::default().with_topics(topics.collect())
}

fn active_producers(session: &mut Session) {
    session.create("orders", 3, &[]);
    session.create("stamped", 1, &[("message.timestamp.type", "LogAppendTime")]);
    for (label, topic, partition, batch) in [
        ("not idempotent", "orders", 1, Batch::of(["value"])),
        ("one producer", "orders", 0, batch(0, 0, 3)),
        ("its next batch", "orders", 0, batch(0, 3, 2)),
        ("a refused batch", "orders", 0, batch(0, 9, 2)),
        ("its next epoch", "orders", 0, batch(1, 0, 1)),
        ("another producer", "orders", 0, batch(0, 0, 1).producer(PRODUCER + 1, 5, 0)),
        ("a sequence that wraps", "orders", 1, batch(0, i32::MAX, 3)),
        ("with the broker's time", "stamped", 0, batch(0, 0, 1)),
    ] {
        session.append(label, topic, partition, &batch);
        session.ask_at_each(label, &request(&[("stamped", &[0]), ("orders", &[2, 0, 1])]));
    }
}

fn unknown_topics_and_partitions(session: &mut Session) {
    session.create("orders", 1, &[]);
    let topics = [("orders", &[1, 0, -1][..]), ("missing", &[0]), ("..", &[0]), ("orders", &[])];
    session.ask_at_each("among known ones", &request(&topics));
    session.ask("one partition twice", &request(&[("orders", &[0, 0])]));
    session.ask("no topics", &request(&[]));
}
