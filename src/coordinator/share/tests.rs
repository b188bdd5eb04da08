use std::collections::BTreeMap;
use std::time::Duration;

use bytes::BytesMut;
use fastrand::Rng;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::WriteShareGroupStateRequest;
use kafka_protocol::protocol::{Decodable, Encodable};
use uuid::Uuid;

use super::DeliveryState::*;
use super::operations::Operation;
use super::*;
use crate::coordinator::{Machine, Rehearsal};
use crate::metadata::{Image, Partition, Record};
use crate::types::limits::{DELETED_SHARE_STATE_MS, MAX_SHARE_STATE_BATCHES};
use crate::types::{LeaderEpoch, NodeId, Offset, PartitionId, TopicId};

const TOPICS: [TopicId; 2] = [TopicId(Uuid::from_u128(1)), TopicId(Uuid::from_u128(2))];
/// Stands for `__consumer_offsets`.
const GROUPS: TopicId = TopicId(Uuid::from_u128(3));
const PARTITIONS: usize = 200;

fn image(topics: &[TopicId]) -> Image {
    let mut image = Image::default();
    for &topic in topics {
        let partitions = vec![Partition::new(vec![NodeId(1)]); PARTITIONS];
        let name = format!("topic-{}", topic.0.as_u128());
        image.replay(Record::Topic { id: topic, name }).unwrap();
        image.replay(Record::Partitions { topic, first_index: 0, partitions }).unwrap();
    }
    image
}

fn key(group: &str, index: i32) -> SharePartitionKey {
    SharePartitionKey::new(group, PartitionId { topic: TOPICS[0], index })
}

fn batch(first: i64, last: i64, state: DeliveryState, delivery_count: i16) -> StateBatch {
    StateBatch { first: Offset(first), last: Offset(last), state, delivery_count }
}

fn change(leader: i32, state_epoch: i32, start: i64, batches: &[StateBatch]) -> Write {
    let state = ShareState { state_epoch, start_offset: Offset(start), batches: batches.into() };
    Write(LeaderEpoch(leader), state)
}

/// A higher number is a later one.
fn warrant(number: i32) -> Warrant {
    Warrant::new(PartitionId { topic: GROUPS, index: 0 }, LeaderEpoch(0), Offset(number.into()))
}

/// The epoch is the number of its warrant too.
fn begin(state_epoch: i32, reset: Option<i64>) -> Initialize {
    let origin = reset.map_or(Origin::Unchosen, |offset| Origin::Reset(Offset(offset)));
    Initialize(warrant(state_epoch), Beginning { state_epoch, origin })
}

struct Coordinator(Rehearsal<ShareStates>);

impl Coordinator {
    fn new() -> Self {
        Self(Rehearsal::new(&[], image(&[TOPICS[0], TOPICS[1], GROUPS])))
    }

    fn ask<O: Operation>(
        &mut self,
        key: &SharePartitionKey,
        operation: O,
    ) -> Result<O::Outcome, ResponseError> {
        self.0.run(|states, turn| operation.apply(key.clone(), states, turn))
    }

    fn outlast_graves(&mut self) {
        self.0.advance(Duration::from_millis(2 * DELETED_SHARE_STATE_MS));
    }

    fn start_of(&mut self, key: &SharePartitionKey) -> Result<i64, ResponseError> {
        self.ask(key, Summarize).map(|summary| summary.start_offset.0)
    }
}

/// A share-partition, offset by offset.
#[derive(Default)]
struct Model {
    state_epoch: i32,
    start: i64,
    offsets: BTreeMap<i64, (DeliveryState, i16)>,
}

impl Model {
    fn take_in(&mut self, start: i64, batches: &[StateBatch]) {
        let rank = |(state, count): (DeliveryState, i16)| match state {
            Available => (0, count, 0),
            Archiving => (1, count, 0),
            Acknowledged => (2, count, 0),
            Archived => (2, count, 1),
        };
        for batch in batches {
            for offset in batch.first.0..=batch.last.0 {
                let new = (batch.state, batch.delivery_count);
                let old = self.offsets.entry(offset).or_insert(new);
                *old = std::cmp::max_by_key(*old, new, |&it| rank(it));
            }
        }
        self.start = self.start.max(start);
        self.offsets = self.offsets.split_off(&self.start);
    }

    fn check(&self, coordinator: &mut Coordinator, key: &SharePartitionKey, leader: i32) {
        let state = coordinator.ask(key, Read(LeaderEpoch(leader), None)).unwrap();
        assert_eq!((state.state_epoch, state.start_offset.0), (self.state_epoch, self.start));
        let offsets = state.batches.iter().flat_map(|batch| {
            (batch.first.0..=batch.last.0)
                .map(|offset| (offset, (batch.state, batch.delivery_count)))
        });
        assert_eq!(Vec::from_iter(offsets), Vec::from_iter(self.offsets.clone()));
        assert!(state.batches.is_sorted_by(|one, next| {
            let is_alike = (one.state, one.delivery_count) == (next.state, next.delivery_count);
            !is_alike || one.last + 1 < next.first
        }));
        let done = self.offsets.values().filter(|it| matches!(it.0, Acknowledged | Archived));
        let count = coordinator.ask(key, Summarize).unwrap().delivery_complete_count;
        assert_eq!(count.max(0) as usize, done.count());
    }
}

fn random_batch(random: &mut Rng, start: i64) -> StateBatch {
    let first = (start + random.i64(-5..150)).max(0);
    let state = random.choice([Available, Available, Acknowledged, Archiving, Archived]).unwrap();
    batch(first, first + random.i64(0..6), state, random.i16(1..4))
}

#[test]
fn states_follow_their_writes_through_reloads_and_compaction() {
    let mut updates = 0;
    for seed in 0..30 {
        let (mut random, mut coordinator) = (Rng::with_seed(seed), Coordinator::new());
        let mut models = BTreeMap::<SharePartitionKey, Model>::new();
        for step in 1..200 {
            let (key, leader) = (key(["a", "a:b"][random.usize(..2)], 0), step / 20);
            match (random.u8(..40), models.get_mut(&key)) {
                (0, _) => {
                    coordinator.ask(&key, Delete(warrant(step))).unwrap();
                    models.remove(&key);
                }
                (1, _) | (_, None) => {
                    let start = random.i64(-1..50);
                    coordinator.ask(&key, begin(step, Some(start))).unwrap();
                    models.insert(
                        key.clone(),
                        Model { state_epoch: step, start, ..Model::default() },
                    );
                }
                (2..8, _) => {
                    let compacts = random.bool();
                    if compacts {
                        coordinator.outlast_graves();
                    }
                    let held = (
                        coordinator.0.machine.entries.clone(),
                        coordinator.0.machine.memory_bytes(),
                    );
                    if compacts {
                        coordinator.0.compact();
                    }
                    coordinator.0.reload();
                    assert_eq!(coordinator.0.machine.entries, held.0, "seed {seed}");
                    assert_eq!(coordinator.0.machine.memory_bytes(), held.1);
                }
                (_, Some(model)) => {
                    let batches =
                        (0..random.usize(..4)).map(|_| random_batch(&mut random, model.start));
                    let batches = Vec::from_iter(batches);
                    let start = model.start + random.i64(-3..4);
                    coordinator
                        .ask(&key, change(leader, model.state_epoch, start, &batches))
                        .unwrap();
                    model.take_in(start, &batches);
                    updates += usize::from(coordinator.0.machine.entries[&key].update.is_some());
                }
            }
            match models.get(&key) {
                Some(model) => model.check(&mut coordinator, &key, leader),
                None => assert_eq!(coordinator.start_of(&key), Err(GroupIdNotFound)),
            }
        }
    }
    assert!(updates > 500, "only {updates} writes were stored as updates");
}

#[test]
fn former_leaders_and_former_states_are_fenced() {
    let (mut coordinator, key) = (Coordinator::new(), key("workers", 0));
    assert_eq!(coordinator.ask(&key, change(0, 0, 0, &[])), Err(GroupIdNotFound));
    coordinator.ask(&key, begin(2, None)).unwrap();
    coordinator.ask(&key, change(3, 2, 10, &[])).unwrap();
    coordinator.ask(&key, Read(LeaderEpoch(4), None)).unwrap();
    coordinator.0.reload();
    assert_eq!(coordinator.ask(&key, change(3, 2, 20, &[])), Err(FencedLeaderEpoch));
    assert_eq!(coordinator.ask(&key, Read(LeaderEpoch(3), None)), Err(FencedLeaderEpoch));

    coordinator.ask(&key, begin(4, None)).unwrap();
    assert_eq!(coordinator.ask(&key, begin(3, Some(0))), Err(FencedStateEpoch));
    assert_eq!(coordinator.start_of(&key), Ok(10));
    coordinator.ask(&key, begin(5, Some(1))).unwrap();
    assert_eq!(coordinator.ask(&key, change(4, 2, 20, &[])), Err(FencedStateEpoch));
    assert_eq!(coordinator.ask(&key, change(3, 5, 20, &[])), Err(FencedLeaderEpoch));
    coordinator.ask(&key, change(4, 5, 7, &[])).unwrap();
    coordinator.ask(&key, begin(5, Some(1))).unwrap();
    assert_eq!(coordinator.ask(&key, begin(4, Some(0))), Err(FencedStateEpoch));
    assert_eq!(coordinator.start_of(&key), Ok(7));
}

#[test]
fn late_orders_are_refused_and_a_group_that_is_made_anew_repeats_no_epoch() {
    let (mut coordinator, unmade, key) = (Coordinator::new(), key("workers", 1), key("workers", 0));
    let anew = |number| {
        Initialize(warrant(number), Beginning { state_epoch: 1, origin: Origin::Unchosen })
    };
    coordinator.ask(&key, anew(1)).unwrap();
    for key in [&key, &unmade] {
        coordinator.ask(key, Delete(warrant(2))).unwrap();
        coordinator.0.reload();
        assert_eq!(coordinator.ask(key, anew(1)), Err(FencedStateEpoch));
    }
    coordinator.ask(&key, anew(3)).unwrap();
    coordinator.0.reload();
    assert_eq!(coordinator.ask(&key, Delete(warrant(2))), Err(FencedStateEpoch));
    assert_eq!(coordinator.ask(&key, change(0, 1, 50, &[])), Err(FencedStateEpoch));
    coordinator.ask(&key, change(0, 2, 5, &[])).unwrap();

    coordinator.ask(&key, Delete(warrant(4))).unwrap();
    coordinator.outlast_graves();
    assert_eq!(coordinator.0.machine.memory_bytes(), 0);
    coordinator.0.reload();
    assert_eq!(coordinator.0.machine.memory_bytes(), 0);
    // However long it was held up, a former coordinator's order has no effect.
    let log = PartitionId { topic: GROUPS, index: 0 };
    let stale = Warrant::new(log, LeaderEpoch(-1), Offset(9));
    assert_eq!(coordinator.ask(&key, Initialize(stale, anew(0).1)), Err(CoordinatorNotAvailable));
}

#[test]
fn a_new_leader_cuts_off_once_what_its_log_does_not_share() {
    let (mut coordinator, key) = (Coordinator::new(), key("workers", 0));
    let read = |leader, former, end| {
        Read(LeaderEpoch(leader), Some(Overlap { epoch: LeaderEpoch(former), end: Offset(end) }))
    };
    coordinator.ask(&key, begin(1, None)).unwrap();
    let batches = [batch(12, 19, Acknowledged, 1), batch(25, 29, Archived, 1)];
    coordinator.ask(&key, change(3, 1, 10, &batches)).unwrap();
    assert_eq!(coordinator.ask(&key, read(4, 2, 0)), Err(CoordinatorNotAvailable));
    coordinator.ask(&key, read(4, 3, 15)).unwrap();
    coordinator.0.reload();
    let state = coordinator.ask(&key, read(4, 3, 0)).unwrap();
    assert_eq!((state.start_offset.0, state.batches), (10, vec![batch(12, 14, Acknowledged, 1)]));
    let state = coordinator.ask(&key, read(5, 4, 7)).unwrap();
    assert_eq!((state.start_offset.0, state.batches), (7, vec![]));
    assert_eq!(coordinator.start_of(&key), Ok(7));
}

#[test]
fn states_go_with_the_log_of_their_group() {
    let (mut coordinator, key) = (Coordinator::new(), key("workers", 0));
    coordinator.ask(&key, begin(1, Some(5))).unwrap();
    coordinator.0.follow_metadata(image(&TOPICS));
    coordinator.0.advance(Duration::ZERO);
    assert_eq!(coordinator.start_of(&key), Err(GroupIdNotFound));
}

#[test]
fn a_small_change_to_a_large_state_makes_a_small_record() {
    let (mut coordinator, key) = (Coordinator::new(), key("workers", 0));
    let apart = |count| Vec::from_iter((0..count).map(|n| batch(2 * n, 2 * n, Acknowledged, 1)));
    coordinator.ask(&key, begin(1, Some(0))).unwrap();
    coordinator.ask(&key, change(0, 1, 0, &apart(1_000))).unwrap();
    let written = (0..200).map(|n| {
        coordinator
            .ask(&key, change(0, 1, 0, &[batch(2 * n + 1, 2 * n + 1, Available, 1)]))
            .unwrap();
        coordinator.0.machine.entries[&key].latest().batches.len()
    });
    assert!(written.sum::<usize>() < 200 * 60);

    let most = MAX_SHARE_STATE_BATCHES as i64;
    coordinator.ask(&key, begin(2, Some(0))).unwrap();
    assert_eq!(coordinator.ask(&key, change(0, 2, 0, &apart(most + 1))), Err(MessageTooLarge));
    assert_eq!(coordinator.ask(&key, change(0, 2, 0, &apart(most))), Ok(()));
}

#[test]
fn nonsense_is_refused_and_a_full_coordinator_lets_consumers_go_on() {
    let (mut coordinator, other, key) = (Coordinator::new(), key("others", 0), key("workers", 0));
    let beyond = self::key("workers", PARTITIONS as i32);
    assert_eq!(coordinator.ask(&beyond, begin(1, None)), Err(UnknownTopicOrPartition));
    assert_eq!(coordinator.ask(&key, begin(1, Some(-3))), Err(InvalidRequest));
    coordinator.ask(&key, begin(1, Some(0))).unwrap();
    for (first, last) in [(-1, 0), (5, 4), (0, i64::MAX)] {
        let unsound = change(0, 1, 0, &[batch(first, last, Archived, 1)]);
        assert_eq!(coordinator.ask(&key, unsound), Err(InvalidRequest));
    }
    coordinator.0.share_bytes = 0;
    assert_eq!(coordinator.ask(&other, begin(1, None)), Err(PolicyViolation));
    let many = Vec::from_iter((0..100).map(|n| batch(2 * n, 2 * n, Archived, 1)));
    assert_eq!(coordinator.ask(&key, change(0, 1, 0, &many)), Err(CoordinatorNotAvailable));
    let mut refused = change(0, 1, 0, &many);
    refused.1.absorb(&change(0, 1, 1, &[batch(1, 199, Archived, 1)]).1);
    coordinator.ask(&key, refused).unwrap();
    coordinator.ask(&key, change(0, 1, 3, &[batch(5, i64::MAX - 1, Archived, 1)])).unwrap();
    assert_eq!(coordinator.ask(&key, Summarize).unwrap().delivery_complete_count, i32::MAX);
}

#[test]
fn a_deleted_topic_loses_its_states_once_the_log_takes_records() {
    let mut coordinator = Coordinator::new();
    for (topic, index) in
        TOPICS.into_iter().flat_map(|id| (0..PARTITIONS as i32).map(move |it| (id, it)))
    {
        let key = SharePartitionKey::new("workers", PartitionId { topic, index });
        coordinator.ask(&key, begin(1, None)).unwrap();
    }
    coordinator.0.refusal = Some(CoordinatorNotAvailable);
    coordinator.0.follow_metadata(image(&[TOPICS[0], GROUPS]));
    coordinator.0.advance(Duration::from_secs(5));
    assert_eq!(coordinator.0.machine.entries.len(), 2 * PARTITIONS);
    coordinator.0.refusal = None;
    coordinator.0.advance(Duration::from_secs(5));
    coordinator.0.reload();
    let left = Vec::from_iter(coordinator.0.machine.entries.keys().map(|key| key.partition.topic));
    assert_eq!(left, [TOPICS[0]; PARTITIONS]);
}

#[test]
fn the_writes_of_several_groups_share_a_request() {
    let calls = || {
        let keys = [key("a", 1), key("b:c", 2), key("a", 3)].into_iter();
        keys.zip(0..).map(|(key, n)| (key, change(7, n, 4, &[batch(5, 6, Archiving, 2)])))
    };
    let mut bytes = BytesMut::new();
    Write::request(calls()).encode(&mut bytes, Write::VERSION).unwrap();
    let request = WriteShareGroupStateRequest::decode(&mut bytes, Write::VERSION).unwrap();
    let plain = |(key, Write(epoch, state))| (key, epoch, state);
    let received = Write::calls(&request).map(|(_, call)| plain(call.unwrap()));
    assert_eq!(Vec::from_iter(received), Vec::from_iter(calls().map(plain)));
    assert_eq!(SharePartitionKey::parse(key("b:c", 2).text()), Some(key("b:c", 2)));
}
