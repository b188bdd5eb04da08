use harness::Batch;
use harness::requests::topic_name;
use kafka_protocol::messages::CreatePartitionsRequest;
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};

use crate::suite::Session;

crate::scenarios![every_version, counts, assignments];

fn grow(topics: &[(&str, i32)]) -> CreatePartitionsRequest {
    let topics = topics.iter().map(|(name, count)| {
        CreatePartitionsTopic::default()
            .with_name(topic_name(name))
            .with_count(*count)
            .with_assignments(None)
    });
    CreatePartitionsRequest::default().with_topics(topics.collect()).with_timeout_ms(60_000)
}

fn every_version(session: &mut Session) {
    session.create("orders", 1, &[]);
    for (version, count) in session.versions::<CreatePartitionsRequest>().zip(2..) {
        let request = grow(&[("orders", count), ("missing", 2), ("..", 2)]);
        session.ask_at(version, "validate only", &request.clone().with_validate_only(true));
        session.ask_at(version, "one more", &request);
        session.append("into the new partition", "orders", count - 1, &Batch::of(["value"]));
        session.list_topics();
    }
}

fn counts(session: &mut Session) {
    session.create("orders", 2, &[]);
    for count in [2, 1, 0, -1] {
        session.ask(&format!("to {count}"), &grow(&[("orders", count)]));
    }
    session.ask("one topic twice", &grow(&[("orders", 3), ("orders", 4)]));
    session.ask("no topics", &grow(&[]));
    session.list_topics();
}

fn assignments(session: &mut Session) {
    session.create("orders", 1, &[]);
    for brokers in
        [&[][..], &[&[1][..]], &[&[1], &[2]], &[&[1], &[]], &[&[1], &[1, 1]], &[&[1], &[1]]]
    {
        let assignments = brokers.iter().map(|ids| {
            CreatePartitionsAssignment::default()
                .with_broker_ids(ids.iter().map(|id| (*id).into()).collect())
        });
        let mut request = grow(&[("orders", 3)]);
        request.topics[0].assignments = Some(assignments.collect());
        session.ask(&format!("two more, on {brokers:?}"), &request);
    }
    session.list_topics();
}
