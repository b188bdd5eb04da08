//! What OffsetCommit and TxnOffsetCommit check of each offset before its coordinator sees it.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::error_fields::code_of;
use crate::coordinator::group::PartitionCommit;
use crate::shard::Shard;
use crate::types::limits::MAX_GROUP_TEXT_BYTES;
use crate::types::{PartitionId, TopicId};

/// One partition of a request.
pub struct Offered<'a> {
    pub index: i32,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: &'a Option<StrBytes>,
}

/// Why each offset was refused, if it was, in the order of the request.
pub struct Verdicts(Vec<Option<ResponseError>>);

/// Returns the offsets that pass too.
pub fn check<'a>(
    shard: &Shard,
    topics_by_id: bool,
    topics: impl Iterator<Item = (&'a str, Uuid, impl Iterator<Item = Offered<'a>>)>,
) -> (Verdicts, Vec<PartitionCommit>) {
    let (image, max_length) = (shard.image(), shard.config().groups.offset_metadata_max_length);
    let (mut verdicts, mut passed) = (Vec::new(), Vec::new());
    for (name, id, offers) in topics {
        let topic = match topics_by_id {
            true => image.topic_by_id(TopicId(id)).ok_or(UnknownTopicId),
            false => image.topic(name).ok_or(UnknownTopicOrPartition),
        };
        let mut check_one = |Offered { index, offset, leader_epoch, metadata }| {
            let partition = PartitionId { topic: topic?.id, index };
            topic?.partition(index).ok_or(UnknownTopicOrPartition)?;
            let metadata: &str = Option::as_deref(metadata).unwrap_or_default();
            if metadata.len() > MAX_GROUP_TEXT_BYTES
                || metadata.encode_utf16().count() as i64 > max_length.max(0)
            {
                return Err(OffsetMetadataTooLarge);
            }
            passed.push(PartitionCommit {
                partition,
                offset,
                leader_epoch,
                metadata: metadata.into(),
            });
            Ok(())
        };
        verdicts.extend(offers.map(|offer| check_one(offer).err()));
    }
    (Verdicts(verdicts), passed)
}

impl Verdicts {
    /// If none does, the coordinator is not asked.
    pub fn any_partition_exists(&self) -> bool {
        !self.0.iter().all(names_no_partition)
    }

    /// The error code of each offset, given what the coordinator answered.
    pub fn into_codes(self, outcome: Result<(), ResponseError>) -> impl Iterator<Item = i16> {
        self.0.into_iter().map(move |verdict| {
            code_of(if names_no_partition(&verdict) { verdict } else { outcome.err().or(verdict) })
        })
    }
}

fn names_no_partition(verdict: &Option<ResponseError>) -> bool {
    matches!(verdict, Some(UnknownTopicId | UnknownTopicOrPartition))
}
