use harness::requests::topic_name;
use kafka_protocol::messages::AlterPartitionReassignmentsRequest;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};

use crate::suite::Session;

crate::scenarios![every_version];

pub fn moving(
    name: &str,
    indexes: &[i32],
    to: Option<&[i32]>,
) -> AlterPartitionReassignmentsRequest {
    let replicas = to.map(|ids| Vec::from_iter(ids.iter().map(|&id| id.into())));
    let partitions = indexes.iter().map(|&index| {
        ReassignablePartition::default().with_partition_index(index).with_replicas(replicas.clone())
    });
    let topic = ReassignableTopic::default().with_name(topic_name(name));
    AlterPartitionReassignmentsRequest::default()
        .with_topics(vec![topic.with_partitions(partitions.collect())])
}

fn every_version(session: &mut Session) {
    session.create("orders", 2, &[]);
    for to in [None, Some(&[1][..]), Some(&[]), Some(&[1, 1]), Some(&[2]), Some(&[1, -1])] {
        let request = moving("orders", &[1, 0, 1, 2, -1], to);
        session.ask_at_each(&format!("to {to:?}"), &request);
        let same_factor = request.with_allow_replication_factor_change(false);
        session.ask(&format!("to {to:?}, with the same factor"), &same_factor);
        session.ask(&format!("a missing topic to {to:?}"), &moving("missing", &[0], to));
    }
    session.ask("no partitions", &moving("orders", &[], None));
    session.ask("no topics", &AlterPartitionReassignmentsRequest::default());
    session.settle();
    session.list_topics();
}
