//! What OffsetCommit and TxnOffsetCommit check of each offset before its coordinator sees it.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::Context;
use super::error_fields::code_of;
use crate::coordinator::group::PartitionCommit;
use crate::protocol::AclOperation::Read;
use crate::protocol::ResourceType::Topic;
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

/// Returns the offsets that pass too. None does unless the request as a whole is `permitted`.
pub fn check<'a>(
    context: &Context,
    permitted: Result<(), ResponseError>,
    topics_by_id: bool,
    topics: impl Iterator<Item = (&'a str, Uuid, impl Iterator<Item = Offered<'a>>)>,
) -> (Verdicts, Vec<PartitionCommit>) {
    let access = context.access();
    context.shard.with_view(|image, config| {
        let max_length = config.groups.offset_metadata_max_length;
        let (mut verdicts, mut passed) = (Vec::new(), Vec::new());
        for (name, id, offers) in topics {
            let topic = permitted.and_then(|()| {
                let by_id =
                    topics_by_id.then(|| image.topic_by_id(TopicId(id)).ok_or(UnknownTopicId));
                let by_id = by_id.transpose()?;
                access.check(Read, Topic, by_id.map_or(name, |topic| &topic.name))?;
                by_id.or_else(|| image.topic(name)).ok_or(UnknownTopicOrPartition)
            });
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
    })
}

impl Verdicts {
    pub fn concern_coordinator(&self) -> bool {
        !self.0.iter().all(is_final)
    }

    /// The error code of each offset, given what the coordinator answered.
    pub fn into_codes(self, outcome: Result<(), ResponseError>) -> impl Iterator<Item = i16> {
        self.0.into_iter().map(move |verdict| {
            code_of(if is_final(&verdict) { verdict } else { outcome.err().or(verdict) })
        })
    }
}

/// Whether it stands whatever the coordinator says.
fn is_final(verdict: &Option<ResponseError>) -> bool {
    verdict.is_some_and(|error| error != OffsetMetadataTooLarge)
}
