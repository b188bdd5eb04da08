//! What brokers ask each other for a survey. Kafka's protocol cannot ask for the time of an offset
//! without fetching its records, so an inquiry rides in a tagged field of an empty ListOffsets.

use std::any::Any;
use std::rc::Rc;

use borsh::BorshSerialize;
use bytes::Bytes;
use futures::future::join_all;
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::standings::{self, Position};
use super::{INNER_PATIENCE, PATIENCE, Survey};
use crate::coordinator::peers::{self, Peers, Question};
use crate::metrics::Standing;
use crate::runtime;
use crate::shard::Shard;
use crate::types::limits::MAX_SURVEYED_GROUP_ENTRIES;
use crate::types::{NodeId, ShardId};

/// Far from Kafka's tags. A tag stands for one version of its contents, and a broker that does not
/// know it answers without it.
const STANDINGS: i32 = 10_000;
const READINGS: i32 = 10_001;

/// Each kind has connections of its own, since a reading waits for standings.
struct Inquiry<const TAG: i32>(Bytes);

impl<const TAG: i32> Question for Inquiry<TAG> {
    type Request = ListOffsetsRequest;
    type Answer = Option<Bytes>;

    /// The first with tagged fields.
    const VERSION: i16 = 6;

    /// None shares its request.
    fn size_bytes(&self) -> usize {
        usize::MAX
    }

    fn request(questions: Vec<Self>) -> ListOffsetsRequest {
        let fields = questions.into_iter().map(|question| (TAG, question.0));
        ListOffsetsRequest::default().with_unknown_tagged_fields(fields.collect())
    }

    fn answers(mut response: ListOffsetsResponse) -> Vec<Option<Bytes>> {
        vec![response.unknown_tagged_fields.remove(&TAG)]
    }
}

pub(super) fn attachments() -> [Box<dyn Any>; 2] {
    [
        Box::new(Peers::<Inquiry<STANDINGS>>::default()),
        Box::new(Peers::<Inquiry<READINGS>>::default()),
    ]
}

fn encode(value: &(impl BorshSerialize + ?Sized)) -> Vec<u8> {
    borsh::to_vec(value).expect("a vector takes any bytes")
}

pub(super) async fn ask_for_standings(
    shard: &Rc<Shard>,
    leader: NodeId,
    positions: &[Position],
) -> Option<Vec<Option<Standing>>> {
    let asking = peers::ask(shard, leader, Inquiry::<STANDINGS>(encode(positions).into()));
    borsh::from_slice(&runtime::timeout(INNER_PATIENCE, asking).await???).ok()
}

/// An `Option<ShardReading>` for each of the broker's shards, left for the caller to decode.
pub async fn ask_for_readings(shard: &Rc<Shard>, broker: NodeId) -> Option<Bytes> {
    let asking = peers::ask(shard, broker, Inquiry::<READINGS>(Bytes::new()));
    runtime::timeout(PATIENCE + INNER_PATIENCE, asking).await??
}

pub fn is_inquiry(request: &ListOffsetsRequest) -> bool {
    [STANDINGS, READINGS].iter().any(|tag| request.unknown_tagged_fields.contains_key(tag))
}

/// Only for a broker: the answer names groups, whatever their ACLs.
pub async fn answer(shard: &Rc<Shard>, request: &ListOffsetsRequest) -> ListOffsetsResponse {
    let (tag, answer) = match request.unknown_tagged_fields.get(&STANDINGS) {
        Some(question) => {
            let positions: Vec<Position> = borsh::from_slice(question).unwrap_or_default();
            let positions = positions.get(..MAX_SURVEYED_GROUP_ENTRIES).unwrap_or(&positions);
            (STANDINGS, encode(&standings::of_led_partitions(shard, positions).await))
        }
        None => (READINGS, readings(shard).await),
    };
    ListOffsetsResponse::default().with_unknown_tagged_field(tag, answer.into())
}

/// Each shard encodes its own.
async fn readings(shard: &Rc<Shard>) -> Vec<u8> {
    let survey = Survey::new(true);
    let readings = (0..shard.count()).map(async |id| {
        let survey = survey.clone();
        let reading =
            shard.call(ShardId(id), async |shard| encode(&Some(survey.read(shard).await)));
        runtime::timeout(PATIENCE, reading).await.unwrap_or_else(|| encode(&None::<()>))
    });
    let mut parts = join_all(readings).await;
    parts.insert(0, encode(&(shard.count() as u32)));
    parts.concat()
}
