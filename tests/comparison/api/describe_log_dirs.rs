use harness::Batch;
use harness::requests::topic_name;
use kafka_protocol::messages::DescribeLogDirsRequest;
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;

use crate::suite::{Session, noise};

crate::scenarios![sizes];

fn request(topics: &[(&str, &[i32])]) -> DescribeLogDirsRequest {
    let topics = topics.iter().map(|(name, partitions)| {
        DescribableLogDirTopic::default()
            .with_topic(topic_name(name))
            .with_partitions(partitions.to_vec())
    });
    DescribeLogDirsRequest::default().with_topics(Some(topics.collect()))
}

fn sizes(session: &mut Session) {
    let everything = DescribeLogDirsRequest::default().with_topics(None);
    session.ask_at_each("no topics yet", &everything);
    session.create("orders", 3, &[("segment.bytes", "1048576")]);
    session.create("empty", 1, &[]);
    session.append_aside("orders", 0, &Batch::of(["value"]));
    for size in [700_000, 100, 700_000, 5000] {
        session.append_aside("orders", 1, &Batch::of([noise(1, size)]));
    }
    session.ask_at_each("everything", &everything);
    session.ask_at_each("some", &request(&[("orders", &[2, 1, 1, 9]), ("missing", &[0])]));
    session.ask_at_each("an empty list", &request(&[]));
    session.ask("no partitions", &request(&[("orders", &[])]));
}
