use harness::requests::topic_name;
use kafka_protocol::messages::ElectLeadersRequest;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;

use crate::suite::Session;

crate::scenarios![every_version];

pub fn named(topics: &[(&str, &[i32])]) -> ElectLeadersRequest {
    let topics = topics.iter().map(|(name, indexes)| {
        TopicPartitions::default().with_topic(topic_name(name)).with_partitions(indexes.to_vec())
    });
    ElectLeadersRequest::default().with_topic_partitions(Some(topics.collect()))
}

fn every_version(session: &mut Session) {
    session.create("orders", 2, &[]);
    let all = ElectLeadersRequest::default().with_topic_partitions(None);
    let some = named(&[("orders", &[1, 0, 1, 2, -1]), ("missing", &[0]), ("..", &[])]);
    let twice = named(&[("orders", &[0]), ("orders", &[1])]);
    for (label, request) in [("all", all), ("some", some), ("twice", twice), ("none", named(&[]))] {
        session.ask_at_each(label, &request);
        for kind in [1, 2] {
            let request = request.clone().with_election_type(kind);
            session.ask_from(1, &format!("{label}, type {kind}"), &request);
        }
    }
    session.list_topics();
}
