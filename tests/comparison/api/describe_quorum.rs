use harness::requests::topic_name;
use kafka_protocol::messages::DescribeQuorumRequest;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};

use crate::suite::Session;

crate::scenarios![one_voter, other_partitions];

const METADATA: &str = "__cluster_metadata";

fn request(topics: &[(&str, &[i32])]) -> DescribeQuorumRequest {
    let topics = topics.iter().map(|(name, indexes)| {
        let partitions =
            indexes.iter().map(|&it| PartitionData::default().with_partition_index(it));
        TopicData::default().with_topic_name(topic_name(name)).with_partitions(partitions.collect())
    });
    DescribeQuorumRequest::default().with_topics(topics.collect())
}

fn one_voter(session: &mut Session) {
    session.ask_at_each("the metadata log", &request(&[(METADATA, &[0])]));
}

fn other_partitions(session: &mut Session) {
    for (label, topics) in [
        ("no topics", &[][..]),
        ("no partitions", &[(METADATA, &[][..])]),
        ("another partition", &[(METADATA, &[1])]),
        ("another topic", &[("orders", &[0])]),
        ("two partitions", &[(METADATA, &[0, 1])]),
        ("two topics", &[(METADATA, &[0]), ("orders", &[0])]),
    ] {
        session.ask_at_each(label, &request(topics));
    }
}
