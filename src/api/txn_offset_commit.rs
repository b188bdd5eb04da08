//! TxnOffsetCommit: offsets that take effect if, and when, the producer's transaction commits.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition as Partition, TxnOffsetCommitResponseTopic as Topic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::offset_checks::{self, Offered};
use super::{Context, group_ids};
use crate::coordinator::group::{Commit, Committer, Groups};
use crate::coordinator::{Enlistment, run_in_transaction};
use crate::protocol::AclOperation::{Read, Write};
use crate::protocol::ResourceType::{Group, TransactionalId};
use crate::types::ProducerId;

const FIRST_VERSION_THAT_AWAITS_A_LOAD: i16 = 2;
const FIRST_VERSION_WITH_ABORTABLE_ERRORS: i16 = 4;
const FIRST_VERSION_THAT_JOINS_THE_TRANSACTION: i16 = 5;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 6;

pub async fn handle(
    context: &Context,
    request: TxnOffsetCommitRequest,
    version: i16,
) -> TxnOffsetCommitResponse {
    let topics = request.topics.iter().map(|topic| {
        let offers = topic.partitions.iter().map(|partition| Offered {
            index: partition.partition_index,
            offset: partition.committed_offset,
            leader_epoch: partition.committed_leader_epoch,
            metadata: &partition.committed_metadata,
        });
        (topic.name.as_str(), topic.topic_id, offers)
    });
    let (shard, access) = (&context.shard, context.access());
    let permitted = (access.check(Write, TransactionalId, &request.transactional_id))
        .and_then(|()| access.check(Read, Group, &request.group_id));
    let (verdicts, partitions) =
        offset_checks::check(context, permitted, version >= FIRST_VERSION_WITH_TOPIC_IDS, topics);
    let committer = Committer {
        member_id: request.member_id,
        instance_id: request.group_instance_id,
        generation_or_epoch: request.generation_id_or_member_epoch,
        is_transactional: true,
        version,
    };
    let group_id = request.group_id.0;
    let commit = Commit { group_id: group_id.clone(), committer, retention_ms: None, partitions };
    let enlistment = Enlistment {
        transactional_id: request.transactional_id.0,
        producer_id: ProducerId(request.producer_id.0),
        producer_epoch: request.producer_epoch,
        adds: version >= FIRST_VERSION_THAT_JOINS_THE_TRANSACTION,
    };
    let mut outcome = group_ids::check(&group_id);
    if outcome.is_ok() && verdicts.concern_coordinator() {
        let committing =
            run_in_transaction(shard, &group_id, enlistment, |groups: &mut Groups, turn| {
                groups.commit_offsets(turn, commit)
            });
        outcome = committing.await.flatten();
    }
    let mut codes = verdicts.into_codes(outcome.map_err(|error| match error {
        ResponseError::CoordinatorLoadInProgress if version < FIRST_VERSION_THAT_AWAITS_A_LOAD => {
            ResponseError::CoordinatorNotAvailable
        }
        ResponseError::TransactionAbortable if version < FIRST_VERSION_WITH_ABORTABLE_ERRORS => {
            ResponseError::InvalidTxnState
        }
        other => other,
    }));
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
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}
