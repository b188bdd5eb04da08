//! The operations as Kafka's requests 83 to 87.
//!
//! Those name one group. So that all groups can share a request, a topic's entry may name another
//! in a tagged field. Every partition has an entry of its own, and the replies keep their order.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};

use super::operations::Operation;
use super::{
    Beginning, Delete, Initialize, Origin, Overlap, Read, SharePartitionKey, ShareState,
    StateBatch, Summarize, Summary, Warrant, Write,
};
use crate::types::limits::MAX_SHARE_GROUP_ID_BYTES;
use crate::types::{LeaderEpoch, Offset, PartitionId, TopicId};

const GROUP_TAG: i32 = 10_000;

/// In a partition's entry.
const WARRANT_TAG: i32 = 10_000;
const OVERLAP_TAG: i32 = 10_001;

/// In the place of a start offset, for initializations that are no resets.
const UNCHOSEN: i64 = -2;
const FIRST_RECORD: i64 = -3;

type Outcome<O> = Result<<O as Operation>::Outcome, ResponseError>;

/// What a request asks for one partition. `None` if that makes no sense.
type Asked<O> = (PartitionId, Option<(SharePartitionKey, O)>);

pub trait Wire: Operation + Sized {
    type Request: Request;

    const VERSION: i16;

    /// Then one request gets it only once for each share-partition.
    const HAS_LARGE_OUTCOME: bool;

    fn batch_count(&self) -> usize;

    fn request(calls: impl Iterator<Item = (SharePartitionKey, Self)>) -> Self::Request;

    fn calls(request: &Self::Request) -> impl Iterator<Item = Asked<Self>>;

    fn response(
        outcomes: impl Iterator<Item = (PartitionId, Outcome<Self>)>,
    ) -> <Self::Request as Request>::Response;

    fn outcomes(response: <Self::Request as Request>::Response) -> Vec<Outcome<Self>>;
}

/// The four closures fill in and read a partition's entry in the request and in the response.
macro_rules! wire {
    (
        $operation:ident, version $version:literal, large $large:literal, $batch_count:expr,
        $asking:ident::{$request:ident, $topic:ident}, $ask:expr, $read_question:expr,
        $answering:ident::{$response:ident, $result:ident}, $answer:expr, $read_answer:expr $(,)?
    ) => {
        impl Wire for $operation {
            type Request = $request;

            const VERSION: i16 = $version;
            const HAS_LARGE_OUTCOME: bool = $large;

            fn batch_count(&self) -> usize {
                let count: fn(&Self) -> usize = $batch_count;
                count(self)
            }

            fn request(calls: impl Iterator<Item = (SharePartitionKey, Self)>) -> $request {
                let ask: fn($asking::PartitionData, Self) -> $asking::PartitionData = $ask;
                let mut request = $request::default();
                for (key, operation) in calls {
                    if request.topics.is_empty() {
                        request.group_id = key.group().to_owned().into();
                    }
                    let entry = $asking::PartitionData::default();
                    let entry = ask(entry.with_partition(key.partition.index), operation);
                    let topic = $asking::$topic::default()
                        .with_topic_id(key.partition.topic.0)
                        .with_partitions(vec![entry])
                        .with_unknown_tagged_fields(name_group(&key, &request.group_id));
                    request.topics.push(topic);
                }
                request
            }

            fn calls(request: &$request) -> impl Iterator<Item = Asked<Self>> {
                let read: fn(&$asking::PartitionData) -> Option<Self> = $read_question;
                request.topics.iter().flat_map(move |topic| {
                    let group = named_group(&topic.unknown_tagged_fields, &request.group_id);
                    topic.partitions.iter().map(move |entry| {
                        let id = TopicId(topic.topic_id);
                        let partition = PartitionId { topic: id, index: entry.partition };
                        let key = group.map(|group| SharePartitionKey::new(group, partition));
                        (partition, key.zip(read(entry)))
                    })
                })
            }

            fn response(outcomes: impl Iterator<Item = (PartitionId, Outcome<Self>)>) -> $response {
                type Entry = $answering::PartitionResult;
                let answer: fn(Entry, Self::Outcome) -> Entry = $answer;
                let results = outcomes.map(|(partition, outcome)| {
                    let entry = Entry::default().with_partition(partition.index);
                    let entry = match outcome {
                        Ok(outcome) => answer(entry, outcome),
                        Err(error) => entry.with_error_code(error.code()),
                    };
                    $answering::$result::default()
                        .with_topic_id(partition.topic.0)
                        .with_partitions(vec![entry])
                });
                $response::default().with_results(results.collect())
            }

            fn outcomes(response: $response) -> Vec<Outcome<Self>> {
                let read: fn($answering::PartitionResult) -> Option<Self::Outcome> = $read_answer;
                let entries = response.results.into_iter().flat_map(|topic| topic.partitions);
                Vec::from_iter(entries.map(|it| {
                    match ResponseError::try_from_code(it.error_code) {
                        Some(error) => Err(error),
                        None => read(it).ok_or(ResponseError::UnknownServerError),
                    }
                }))
            }
        }
    };
}

/// The request and the response each have a type of their own for a batch.
macro_rules! state_on_wire {
    ($entry:expr, $module:ident, $state:expr) => {
        $entry
            .with_state_epoch($state.state_epoch)
            .with_start_offset($state.start_offset.0)
            .with_state_batches(Vec::from_iter($state.batches.iter().map(|batch| {
                $module::StateBatch::default()
                    .with_first_offset(batch.first.0)
                    .with_last_offset(batch.last.0)
                    .with_delivery_state(batch.state as i8)
                    .with_delivery_count(batch.delivery_count)
            })))
    };
}

macro_rules! state_from_wire {
    ($entry:ident) => {{
        let batches = $entry.state_batches.iter().map(|it| {
            let (first, last) = (it.first_offset, it.last_offset);
            StateBatch::from_numbers(first, last, it.delivery_state, it.delivery_count)
        });
        let (state_epoch, start_offset) = ($entry.state_epoch, Offset($entry.start_offset));
        Option::from_iter(batches).map(|batches| ShareState { state_epoch, start_offset, batches })
    }};
}

fn name_group(key: &SharePartitionKey, usual: &str) -> BTreeMap<i32, Bytes> {
    let other = Some(key.group()).filter(|&group| group != usual);
    BTreeMap::from_iter(other.map(|group| (GROUP_TAG, Bytes::copy_from_slice(group.as_bytes()))))
}

fn named_group<'a>(fields: &'a BTreeMap<i32, Bytes>, usual: &'a StrBytes) -> Option<&'a str> {
    let group = fields.get(&GROUP_TAG).map_or(Some(usual.as_str()), |it| str::from_utf8(it).ok());
    group.filter(|group| (1..=MAX_SHARE_GROUP_ID_BYTES).contains(&group.len()))
}

fn warrant_field(warrant: Warrant) -> BTreeMap<i32, Bytes> {
    [(WARRANT_TAG, Bytes::copy_from_slice(&warrant.0))].into()
}

/// Without the field, one that is never in force.
fn warrant_in(fields: &BTreeMap<i32, Bytes>) -> Warrant {
    fields.get(&WARRANT_TAG).map(|bytes| Warrant::parse(bytes)).unwrap_or_default()
}

fn overlap_field(overlap: Option<Overlap>) -> BTreeMap<i32, Bytes> {
    BTreeMap::from_iter(overlap.map(|Overlap { epoch, end }| {
        (OVERLAP_TAG, [&epoch.0.to_be_bytes()[..], &end.0.to_be_bytes()].concat().into())
    }))
}

fn overlap_in(fields: &BTreeMap<i32, Bytes>) -> Option<Overlap> {
    let mut rest = &fields.get(&OVERLAP_TAG)?[..];
    let (epoch, end) = (rest.try_get_i32().ok()?, rest.try_get_i64().ok()?);
    (end >= 0).then_some(Overlap { epoch: LeaderEpoch(epoch), end: Offset(end) })
}

wire! {
    Initialize, version 0, large false, |_| 0,
    initialize_share_group_state_request::{InitializeShareGroupStateRequest, InitializeStateData},
    |entry, Initialize(warrant, Beginning { state_epoch, origin })| {
        entry
            .with_state_epoch(state_epoch)
            .with_start_offset(match origin {
                Origin::Unchosen => UNCHOSEN,
                Origin::FirstRecord => FIRST_RECORD,
                Origin::Reset(offset) => offset.0,
            })
            .with_unknown_tagged_fields(warrant_field(warrant))
    },
    |entry| Some(Initialize(warrant_in(&entry.unknown_tagged_fields), Beginning {
        state_epoch: entry.state_epoch,
        origin: match entry.start_offset {
            UNCHOSEN => Origin::Unchosen,
            FIRST_RECORD => Origin::FirstRecord,
            offset => Origin::Reset(Offset(offset)),
        },
    })),
    initialize_share_group_state_response::{
        InitializeShareGroupStateResponse, InitializeStateResult
    },
    |entry, ()| entry,
    |_| Some(()),
}

wire! {
    Read, version 0, large true, |_| 0,
    read_share_group_state_request::{ReadShareGroupStateRequest, ReadStateData},
    |entry, Read(epoch, overlap)| {
        entry.with_leader_epoch(epoch.0).with_unknown_tagged_fields(overlap_field(overlap))
    },
    |entry| Some(Read(LeaderEpoch(entry.leader_epoch), overlap_in(&entry.unknown_tagged_fields))),
    read_share_group_state_response::{ReadShareGroupStateResponse, ReadStateResult},
    |entry, state| state_on_wire!(entry, read_share_group_state_response, state),
    |entry| state_from_wire!(entry),
}

wire! {
    Write, version 1, large false, |Write(_, change)| change.batches.len(),
    write_share_group_state_request::{WriteShareGroupStateRequest, WriteStateData},
    |entry, Write(epoch, change)| {
        state_on_wire!(entry.with_leader_epoch(epoch.0), write_share_group_state_request, change)
    },
    |entry| state_from_wire!(entry).map(|it| Write(LeaderEpoch(entry.leader_epoch), it)),
    write_share_group_state_response::{WriteShareGroupStateResponse, WriteStateResult},
    |entry, ()| entry,
    |_| Some(()),
}

wire! {
    Delete, version 0, large false, |_| 0,
    delete_share_group_state_request::{DeleteShareGroupStateRequest, DeleteStateData},
    |entry, Delete(warrant)| entry.with_unknown_tagged_fields(warrant_field(warrant)),
    |entry| Some(Delete(warrant_in(&entry.unknown_tagged_fields))),
    delete_share_group_state_response::{DeleteShareGroupStateResponse, DeleteStateResult},
    |entry, ()| entry,
    |_| Some(()),
}

wire! {
    Summarize, version 1, large false, |_| 0,
    read_share_group_state_summary_request::{
        ReadShareGroupStateSummaryRequest, ReadStateSummaryData
    },
    |entry, Summarize| entry,
    |_| Some(Summarize),
    read_share_group_state_summary_response::{
        ReadShareGroupStateSummaryResponse, ReadStateSummaryResult
    },
    |entry, summary| {
        entry
            .with_state_epoch(summary.state_epoch)
            .with_leader_epoch(summary.leader_epoch.0)
            .with_start_offset(summary.start_offset.0)
            .with_delivery_complete_count(summary.delivery_complete_count)
    },
    |entry| Some(Summary {
        state_epoch: entry.state_epoch,
        leader_epoch: LeaderEpoch(entry.leader_epoch),
        start_offset: Offset(entry.start_offset),
        delivery_complete_count: entry.delivery_complete_count,
    }),
}
