use harness::requests::topic_name;
use kafka_protocol::messages::ListPartitionReassignmentsRequest;
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;

use crate::suite::Session;

crate::scenarios![none_under_way];

fn none_under_way(session: &mut Session) {
    session.create("orders", 2, &[]);
    let request = ListPartitionReassignmentsRequest::default;
    let topics = ["orders", "missing", ".."].map(|name| {
        let topic = ListPartitionReassignmentsTopics::default().with_name(topic_name(name));
        topic.with_partition_indexes(vec![0, 2, -1])
    });
    session.ask_at_each("all", &request().with_topics(None));
    session.ask("some", &request().with_topics(Some(topics.into())));
    session.ask("none", &request().with_topics(Some(Vec::new())));
}
