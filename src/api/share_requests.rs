//! What ShareFetch and ShareAcknowledge have in common: who asks, and what it acknowledges.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError::{self, InvalidRequest};
use kafka_protocol::messages::GroupId;
use kafka_protocol::protocol::StrBytes;

use super::access::Access;
use super::hints::Hints;
use crate::protocol::AclOperation::Read;
use crate::protocol::{ApiError, CurrentLeader, ResourceType, TopicKey};
use crate::shard::Shard;
use crate::sharing::{Acknowledgement, Stop, Verdict};
use crate::types::limits::{MAX_SHARE_GROUP_ID_BYTES, MAX_SHARE_MEMBER_ID_CHARS};
use crate::types::{LeaderEpoch, NodeId, Offset, PartitionId};

pub const OPENING_EPOCH: i32 = 0;
pub const CLOSING_EPOCH: i32 = -1;

/// By their numbers on the wire.
const VERDICTS: [Verdict; 5] =
    [Verdict::Gap, Verdict::Accept, Verdict::Release, Verdict::Reject, Verdict::Renew];

/// The group's id and the member's.
pub fn identify<'a>(
    access: &Access,
    group: Option<&'a GroupId>,
    member: Option<&'a StrBytes>,
) -> Result<(&'a str, &'a str), ResponseError> {
    let group = group.filter(|id| id.len() <= MAX_SHARE_GROUP_ID_BYTES).ok_or(InvalidRequest)?;
    access.check(Read, ResourceType::Group, group)?;
    let is_sound = |id: &&StrBytes| (1..=MAX_SHARE_MEMBER_ID_CHARS).contains(&id.chars().count());
    Ok((group.as_str(), member.filter(is_sound).ok_or(InvalidRequest)?.as_str()))
}

/// A request's, for each partition that it lists.
#[derive(Default)]
pub struct Acknowledgements(BTreeMap<PartitionId, Result<Vec<Acknowledgement>, ResponseError>>);

/// What a reply says of each partition's acknowledgements, unless its queue says otherwise.
pub type Outcomes = Vec<(PartitionId, Option<ApiError>)>;

impl Acknowledgements {
    /// Each batch is its first offset, its last, and one type for all or one for each.
    pub fn add<'a>(
        &mut self,
        partition: PartitionId,
        mut batches: impl Iterator<Item = (i64, i64, &'a [i8])>,
        may_renew: bool,
    ) {
        let entry = self.0.entry(partition).or_insert(Ok(Vec::new()));
        if let Ok(runs) = entry
            && batches.try_for_each(|batch| read_batch(batch, may_renew, runs)).is_none()
        {
            *entry = Err(InvalidRequest);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.values().all(|runs| runs.as_ref().is_ok_and(Vec::is_empty))
    }

    /// The stops are in the order of their partitions.
    pub fn sort_out(self, shard: &Shard, access: &Access) -> (Vec<Stop>, Outcomes) {
        let (mut stops, mut outcomes) = (Vec::new(), Vec::with_capacity(self.0.len()));
        for (partition, runs) in self.0 {
            let key = TopicKey::Id(partition.topic);
            let checked = shard.route(&key).and(runs).and_then(|acknowledgements| {
                let (_, owner) = access.route(shard, Read, &key)?.locate(partition.index)?;
                let stop = Stop { partition, owner, acknowledgements, wanted: None };
                stops.extend(Some(stop).filter(|stop| !stop.acknowledgements.is_empty()));
                Ok(())
            });
            outcomes.push((partition, checked.err().map(ApiError::from)));
        }
        outcomes.retain(|(_, error)| error.is_some() || !stops.is_empty());
        (stops, outcomes)
    }
}

fn read_batch(
    (first, last, types): (i64, i64, &[i8]),
    may_renew: bool,
    runs: &mut Vec<Acknowledgement>,
) -> Option<()> {
    let (mut next, end) = (Offset(first), Offset(last.saturating_add(1)));
    let is_in_order = next >= runs.last().map_or(Offset(0), |run| run.offsets.end) && next < end;
    if !is_in_order || (types.len() != 1 && types.len() as i64 != end - next) {
        return None;
    }
    for same in types.chunk_by(i8::eq) {
        let verdict = *VERDICTS.get(usize::try_from(same[0]).ok()?)?;
        if verdict == Verdict::Renew && !may_renew {
            return None;
        }
        let run_end = if types.len() == 1 { end } else { next + same.len() as i64 };
        runs.push(Acknowledgement { offsets: next..run_end, verdict });
        next = run_end;
    }
    Some(())
}

/// For an error that sends the client elsewhere.
pub fn leader_after(
    hints: &mut Hints,
    error: ResponseError,
    partition: PartitionId,
) -> Option<CurrentLeader> {
    let unknown = CurrentLeader { id: NodeId::NONE, epoch: LeaderEpoch::NONE };
    let known = hints.after(error, &TopicKey::Id(partition.topic), partition.index);
    known.or((error == ResponseError::NotLeaderOrFollower).then_some(unknown))
}
