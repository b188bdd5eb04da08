//! The records of a share group, in Kafka's formats.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Share;
use super::ledger::{Entry, Ledger};
use super::profile::Profile;
use crate::coordinator::group::Id;
use crate::coordinator::group::assignment::{Partitions, Subscription};
use crate::coordinator::group::managed::record::{
    Format, read_held, write_names, write_partitions,
};
use crate::coordinator::group::managed::{Held, Holding};
use crate::coordinator::group::record::nullable_text;
use crate::protocol::{Malformed, Reader, Writer};
use crate::types::{PartitionId, TopicId};

/// Far from Kafka's tags.
const RESETS_TAG: usize = 10_000;
/// In a topic's entry. Left out while the lists hold that many of its partitions.
const ORIGINAL_COUNT_TAG: usize = 10_000;

impl Format for Share {
    const TYPES: [i16; 6] = [11, 12, 10, 13, 14, 15];

    fn write_basis(value: &mut Writer, metadata_hash: &i64) {
        value.i64(*metadata_hash);
        value.no_tagged_fields();
    }

    fn read_basis(value: &mut Reader) -> Result<i64, Malformed> {
        value.i64()
    }

    fn write_profile(value: &mut Writer, profile: &Profile) {
        value.string(profile.rack_id.as_deref());
        value.string(Some(&profile.client_id));
        value.string(Some(&profile.client_host));
        write_names(value, &profile.subscription.names);
        value.no_tagged_fields();
    }

    fn read_profile(value: &mut Reader) -> Result<Profile, Malformed> {
        Ok(Profile {
            rack_id: nullable_text(value)?,
            client_id: value.owned_string()?,
            client_host: value.owned_string()?,
            subscription: Subscription {
                names: Arc::new(value.array(Reader::owned_string::<Id>)?),
                pattern: Id::default(),
            },
        })
    }

    fn write_target(value: &mut Writer, target: &Partitions) {
        write_partitions(value, target);
        value.no_tagged_fields();
    }

    fn read_target(value: &mut Reader) -> Result<Partitions, Malformed> {
        Ok(read_held(value, 0)?.into_keys().collect())
    }

    fn write_units(value: &mut Writer, holding: &Holding<PartitionId>) {
        Self::write_target(value, &holding.assignment());
    }

    fn read_units(value: &mut Reader, epoch: i32) -> Result<[Held<PartitionId>; 2], Malformed> {
        Ok([read_held(value, epoch)?, Held::new()])
    }

    fn write_extra(value: &mut Writer, ledger: &Ledger) {
        let mut write_list =
            |has: fn(&Entry) -> bool, set: Option<fn(&Entry) -> &BTreeSet<i32>>| {
                let topics = Vec::from_iter(ledger.topics.iter().filter(|(_, entry)| has(entry)));
                value.array(topics, |value, (id, entry)| {
                    value.uuid(id.0);
                    value.string(Some(&entry.name));
                    set.inspect(|set| value.array(set(entry).iter().copied(), Writer::i32));
                    let has_tag = entry.original_count != entry.known_count();
                    value.varint(has_tag.into());
                    if has_tag {
                        value.tagged_field(ORIGINAL_COUNT_TAG, |it| it.i32(entry.original_count));
                    }
                });
            };
        write_list(|it| !it.initializing.is_empty(), Some(|it| &it.initializing));
        write_list(|it| !it.initialized.is_empty(), Some(|it| &it.initialized));
        write_list(|it| it.is_deleting, None);
        value.varint((ledger.resets != 0).into());
        if ledger.resets != 0 {
            value.tagged_field(RESETS_TAG, |field| field.i32(ledger.resets));
        }
    }

    fn read_extra(value: &mut Reader) -> Result<Ledger, Malformed> {
        type Rest = fn(&mut Reader, &mut Entry) -> Result<(), Malformed>;
        let lists: [Rest; 3] = [
            |value, entry| value.array(Reader::i32).map(|set| entry.initializing = set),
            |value, entry| value.array(Reader::i32).map(|set| entry.initialized = set),
            |_, entry| {
                entry.is_deleting = true;
                Ok(())
            },
        ];
        let mut ledger = Ledger::default();
        for read_rest in lists {
            value.array::<(), ()>(|value| {
                let entry = ledger.topics.entry(TopicId(value.uuid()?)).or_default();
                entry.name = value.owned_string()?;
                read_rest(value, entry)?;
                value.tagged_fields(|tag, field| match tag {
                    ORIGINAL_COUNT_TAG => field.i32().map(|count| entry.original_count = count),
                    _ => Ok(()),
                })
            })?;
        }
        for entry in ledger.topics.values_mut().filter(|entry| entry.original_count == 0) {
            entry.original_count = entry.known_count();
        }
        value.tagged_fields(|tag, field| match tag {
            RESETS_TAG => field.i32().map(|count| ledger.resets = count),
            _ => Ok(()),
        })?;
        Ok(ledger)
    }
}
