use harness::requests::topic_name;
use kafka_protocol::messages::DescribeTopicPartitionsRequest;
use kafka_protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};

use crate::suite::Session;

crate::scenarios![lists, pages];

fn named(names: &[&str]) -> DescribeTopicPartitionsRequest {
    let topics = names.iter().map(|name| TopicRequest::default().with_name(topic_name(name)));
    DescribeTopicPartitionsRequest::default().with_topics(topics.collect())
}

fn create_three(session: &mut Session) {
    for (name, partitions) in [("pears", 2), ("apples", 3), ("Zucchini", 1)] {
        session.create(name, partitions, &[]);
    }
}

fn lists(session: &mut Session) {
    session.ask("no topics yet", &named(&[]));
    create_three(session);
    session.ask_at_each("all", &named(&[]));
    session
        .ask("some", &named(&["pears", "missing", "apples", "..", "pears", "__consumer_offsets"]));
}

fn pages(session: &mut Session) {
    create_three(session);
    let cursors = [
        ("apples", 0),
        ("apples", 2),
        ("apples", 3),
        ("apples", 9),
        ("apples", -1),
        ("missing", 1),
        ("zz", 0),
    ];
    for names in [&[][..], &["pears", "missing", "apples"]] {
        for limit in [-1, 0, 1, 2, 3, 4, 5, 6] {
            session.ask(
                &format!("{limit} of {names:?}"),
                &named(names).with_response_partition_limit(limit),
            );
        }
        for (topic, index) in cursors {
            let cursor =
                Cursor::default().with_topic_name(topic_name(topic)).with_partition_index(index);
            let request = named(names).with_response_partition_limit(2).with_cursor(Some(cursor));
            session.ask(&format!("{names:?} from {topic} {index}"), &request);
        }
    }
}
