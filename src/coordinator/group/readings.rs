//! Groups as the metrics and the console see them.

use super::membership::Membership;
use super::{Groups, Id};
use crate::metadata::Image;
use crate::metrics::{GroupReading, MemberReading, OffsetReading, shortened};
use crate::types::limits::MAX_SHOWN_MEMBERS;
use crate::types::{Offset, PartitionId};

/// About how many groups, members and offsets are read in one piece.
const ENTRIES_AT_ONCE: usize = 512;

impl Groups {
    /// Adds the next few groups to `readings`. Returns the last one's id, if more may follow.
    pub fn read_some(
        &self,
        mut after: Option<Id>,
        image: &Image,
        lists_members: bool,
        readings: &mut Vec<GroupReading>,
    ) -> Option<Id> {
        let mut entries = 0;
        while entries < ENTRIES_AT_ONCE {
            let (id, group) = self.group_after(after.as_deref())?;
            let reading = self.read(id, group, image, lists_members);
            entries += 1 + reading.members.len() + reading.offsets.len();
            readings.push(reading);
            after = Some(id.clone());
        }
        after
    }

    fn read(
        &self,
        id: &Id,
        group: &dyn Membership,
        image: &Image,
        lists_members: bool,
    ) -> GroupReading {
        let members = group.members().take(if lists_members { MAX_SHOWN_MEMBERS } else { 0 });
        let members = members.map(|[id, client, host]| MemberReading {
            id: shortened(id),
            client: shortened(client),
            host: shortened(host.trim_start_matches('/')),
        });
        let commits = self.offsets.slots(id).filter_map(|(_, index, slot)| {
            let committed = slot.committed().filter(|committed| committed.offset >= 0)?;
            Some((PartitionId { topic: committed.topic_id, index }, Offset(committed.offset)))
        });
        let shared = self.share_partitions(id).map(|partition| (partition, Offset::NONE));
        let offsets = commits.chain(shared).filter_map(|(partition, committed)| {
            image.partition(partition)?;
            Some(OffsetReading { partition, committed, done_records: 0, standing: None })
        });
        let listing = group.listing();
        GroupReading {
            id: shortened(id),
            kind: listing.group_type.to_owned(),
            state: listing.state.to_owned(),
            member_count: group.member_count() as u64,
            members: members.collect(),
            offsets: offsets.collect(),
            share_id: self.share_partitions(id).next().map(|_| id.clone()),
        }
    }
}
