//! OffsetCommit.

use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition as Partition, OffsetCommitResponseTopic as Topic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::offset_checks::{self, Offered};
use super::{Context, group_ids};
use crate::coordinator::group::{Commit, Committer, Groups};
use crate::coordinator::run;
use crate::protocol::AclOperation::Read;
use crate::protocol::ResourceType::Group;

const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 10;
const BROKERS_RETENTION: i64 = -1;

pub async fn handle(
    context: &Context,
    request: OffsetCommitRequest,
    version: i16,
) -> OffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let offers = topic.partitions.iter().map(|partition| Offered {
            index: partition.partition_index,
            offset: partition.committed_offset,
            leader_epoch: partition.committed_leader_epoch,
            metadata: &partition.committed_metadata,
        });
        (topic.name.as_str(), topic.topic_id, offers)
    });
    let permitted = context.access().check(Read, Group, &request.group_id);
    let (verdicts, partitions) =
        offset_checks::check(context, permitted, version >= FIRST_VERSION_WITH_TOPIC_IDS, topics);
    let commit = Commit {
        group_id: request.group_id.0.clone(),
        committer: Committer {
            member_id: request.member_id,
            instance_id: request.group_instance_id,
            generation_or_epoch: request.generation_id_or_member_epoch,
            is_transactional: false,
            version,
        },
        retention_ms: Some(request.retention_time_ms).filter(|&it| it != BROKERS_RETENTION),
        partitions,
    };
    let mut outcome = group_ids::check_length(&request.group_id);
    if outcome.is_ok() && verdicts.concern_coordinator() {
        let committing = run(&context.shard, &request.group_id, |groups: &mut Groups, turn| {
            groups.commit_offsets(turn, commit)
        });
        outcome = committing.await.flatten();
    }
    let mut codes = verdicts.into_codes(outcome);
    let topics =
        request.topics.into_iter().filter(|topic| !topic.partitions.is_empty()).map(|topic| {
            let partitions = topic.partitions.iter().zip(&mut codes).map(|(partition, code)| {
                Partition::default()
                    .with_partition_index(partition.partition_index)
                    .with_error_code(code)
            });
            let partitions = partitions.collect();
            Topic::default()
                .with_name(topic.name)
                .with_topic_id(topic.topic_id)
                .with_partitions(partitions)
        });
    OffsetCommitResponse::default().with_topics(topics.collect())
}
