//! A classic group as committers, expiry and operators see it.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::protocol::StrBytes;

use super::group::{ClassicGroup, State};
use crate::coordinator::group::membership::{Committer, Listing, Membership, Subscription};
use crate::coordinator::group::{GroupRecord, Id, Turn, on_wire};
use crate::protocol::Reader;
use crate::types::PartitionId;

/// The protocol type whose metadata begins with the member's topics.
const CONSUMER: &str = "consumer";

impl ClassicGroup {
    /// The protocol and the metadata for it are shown only once they are settled.
    pub fn describe(&self) -> DescribedGroup {
        let is_stable = self.state == State::Stable;
        let members = self.members.iter().map(|member| {
            DescribedGroupMember::default()
                .with_member_id(on_wire(&member.id))
                .with_group_instance_id(member.instance_id.as_deref().map(on_wire))
                .with_client_id(on_wire(&member.client_id))
                .with_client_host(on_wire(&member.client_host))
                .with_member_metadata(if is_stable {
                    self.metadata_of(member)
                } else {
                    Bytes::new()
                })
                .with_member_assignment(member.assignment.clone())
        });
        let protocol = self.protocol.as_deref().filter(|_| is_stable);
        DescribedGroup::default()
            .with_group_state(self.listing().state.into())
            .with_protocol_type(on_wire(&self.protocol_type))
            .with_protocol_data(on_wire(protocol.unwrap_or_default()))
            .with_members(members.collect())
    }
}

impl Membership for ClassicGroup {
    fn listing(&self) -> Listing<'_> {
        let state = match self.state {
            State::Empty => "Empty",
            State::Preparing => "PreparingRebalance",
            State::Completing => "CompletingRebalance",
            State::Stable => "Stable",
        };
        Listing { protocol_type: &self.protocol_type, state, group_type: "classic" }
    }

    fn is_empty(&self) -> bool {
        self.state == State::Empty
    }

    fn member_count(&self) -> usize {
        self.members.count()
    }

    fn members(&self) -> Box<dyn Iterator<Item = [&str; 3]> + '_> {
        Box::new(self.members.iter().map(|it| [&*it.id, &it.client_id, &it.client_host]))
    }

    fn check_commit(
        &self,
        committer: &Committer,
        _partitions: &mut dyn Iterator<Item = PartitionId>,
    ) -> Result<(), ResponseError> {
        let Committer { member_id, instance_id, generation_or_epoch: generation, .. } = committer;
        let names_nobody = *generation < 0 && member_id.is_empty() && instance_id.is_none();
        // Older producers cannot say for which member they commit.
        if (*generation < 0 && self.is_empty()) || (names_nobody && committer.is_transactional) {
            return Ok(());
        }
        self.check_member(member_id, instance_id.as_deref(), *generation)?;
        // The member does not know yet what it owns in this generation.
        if self.state == State::Completing && !committer.is_transactional {
            return Err(ResponseError::RebalanceInProgress);
        }
        Ok(())
    }

    fn subscription(&self) -> Option<Subscription<'_>> {
        if !self.is_empty() && *self.protocol_type != *CONSUMER {
            return None;
        }
        let mut topics = BTreeSet::new();
        let mut members = self.members.iter();
        let is_readable =
            members.all(|it| read_topics(&self.metadata_of(it), &mut topics).is_some());
        Some(Box::new(move |topic| !is_readable || topics.contains(topic.as_bytes())))
    }

    fn retention_start_ms(&self) -> Option<i64> {
        match self.state {
            State::Empty if !self.protocol_type.is_empty() => Some(self.state_since_ms),
            State::Empty | State::Stable => Some(0),
            State::Preparing | State::Completing => None,
        }
    }

    fn write_tombstones(&self, id: &Id, turn: &mut Turn) {
        turn.write(GroupRecord::Classic(id.clone(), None));
    }
}

/// Every version of a consumer's subscription begins with its version and its topics.
fn read_topics(metadata: &Bytes, topics: &mut BTreeSet<StrBytes>) -> Option<()> {
    let mut reader = Reader::new(metadata, false);
    reader.i16().ok()?;
    for _ in 0..reader.array_length().ok()? {
        topics.insert(reader.string().ok()??);
    }
    Some(())
}
