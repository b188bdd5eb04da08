use harness::Batch;
use harness::requests::topic_name;
use kafka_protocol::messages::OffsetForLeaderEpochRequest;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};

use crate::suite::Session;

crate::scenarios![epochs, unknown_topics_and_partitions];

pub fn request(
    topic: &str,
    partitions: &[i32],
    current_epoch: i32,
    epoch: i32,
) -> OffsetForLeaderEpochRequest {
    let partitions = partitions.iter().map(|partition| {
        OffsetForLeaderPartition::default()
            .with_partition(*partition)
            .with_current_leader_epoch(current_epoch)
            .with_leader_epoch(epoch)
    });
    let topic = OffsetForLeaderTopic::default()
        .with_topic(topic_name(topic))
        .with_partitions(partitions.collect());
    OffsetForLeaderEpochRequest::default().with_topics(vec![topic])
}

fn epochs(session: &mut Session) {
    session.create("orders", 2, &[]);
    session.append_aside("orders", 0, &Batch::of(["one", "two", "three"]));
    for epoch in [-2, -1, 0, 1] {
        session.ask_at_each(
            &format!("the end of epoch {epoch}"),
            &request("orders", &[0, 1], -1, epoch),
        );
        session
            .ask_at_each(&format!("current epoch {epoch}"), &request("orders", &[0, 1], epoch, 0));
    }
    session.ask("as a consumer", &request("orders", &[0], 0, 0).with_replica_id((-1).into()));
}

fn unknown_topics_and_partitions(session: &mut Session) {
    session.create("orders", 2, &[]);
    let mut mixed = request("orders", &[2, 1, -1, 0, 1], -1, 0);
    mixed
        .topics
        .extend(["missing", ".."].iter().flat_map(|name| request(name, &[0], -1, 0).topics));
    session.ask_at_each("among known ones", &mixed);
    session.ask("no partitions", &request("orders", &[], -1, 0));
    session.ask("no topics", &OffsetForLeaderEpochRequest::default());
}
