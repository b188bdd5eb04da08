use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use super::chores::Errand;
use super::{Pending, ShareHeartbeat};
use crate::coordinator::InternalTopic;
use crate::coordinator::group::stage::{Stage, seeds};
use crate::coordinator::group::{Client, on_wire};
use crate::coordinator::share::Beginning;
use crate::types::limits::MAX_SHARE_GROUP_ID_BYTES;
use crate::types::{Offset, PartitionId, TopicId};

const GROUP: &str = "workers";
const TOPICS: [&str; 2] = ["jobs", "chores"];

/// The group's machine, and a stand-in for the share coordinators.
struct Scene {
    stage: Stage,
    /// Each with its epoch and start offset.
    states: BTreeMap<PartitionId, (i32, Offset)>,
    epochs: BTreeMap<&'static str, i32>,
}

impl Scene {
    fn new(settings: &[(&str, &str)]) -> Self {
        let settings = [&[("group.share.assignment.interval.ms", "0")], settings].concat();
        let topics = [("jobs", 3), ("chores", 1), (InternalTopic::ShareState.name(), 1)];
        Self { stage: Stage::new(&settings, &topics), states: [].into(), epochs: [].into() }
    }

    fn send(
        &mut self,
        group: &str,
        member: &str,
        epoch: i32,
        topics: &[&str],
    ) -> Result<ShareGroupHeartbeatResponse, ResponseError> {
        let request = ShareGroupHeartbeatRequest::default()
            .with_group_id(on_wire(group).into())
            .with_member_id(on_wire(member))
            .with_member_epoch(epoch)
            .with_subscribed_topic_names(Some(
                topics.iter().map(|it| on_wire(it).into()).collect(),
            ));
        let client = Client { id: "client".into(), host: "/127.0.0.1".into() };
        let heartbeat = ShareHeartbeat::new(request, client).map_err(|error| error.code)?;
        let reply =
            self.stage.rehearsal.run(|groups, turn| groups.share_heartbeat(&heartbeat, turn));
        reply.map_err(|error| error.code)
    }

    /// Returns the member's partitions, each of which must have a state.
    fn beat(&mut self, member: &'static str, topics: &[&str]) -> Vec<PartitionId> {
        let epoch = self.epochs.remove(member).unwrap_or(0);
        let reply = match self.send(GROUP, member, epoch, topics) {
            Err(UnknownMemberId | GroupIdNotFound) => self.send(GROUP, member, 0, topics).unwrap(),
            reply => reply.unwrap(),
        };
        self.epochs.insert(member, reply.member_epoch);
        let topics = reply.assignment.unwrap().topic_partitions;
        let assigned = Vec::from_iter(topics.into_iter().flat_map(|it| {
            let topic = TopicId(it.topic_id);
            it.partitions.into_iter().map(move |index| PartitionId { topic, index })
        }));
        assert!(assigned.iter().all(|it| self.states.contains_key(it)), "{assigned:?}");
        assigned
    }

    fn leave_all(&mut self) {
        for member in std::mem::take(&mut self.epochs).into_keys() {
            _ = self.send(GROUP, member, -1, &[]);
        }
    }

    fn take_errand(&mut self) -> Option<Errand> {
        let errands = &mut self.stage.rehearsal.machine.share_chores.errands;
        assert!(errands.len() <= 1, "{errands:?}");
        errands.pop()
    }

    /// `luck` says of each task whether it has its effect, and whether that is heard of.
    fn run_errand(&mut self, mut luck: impl FnMut() -> (bool, bool)) {
        let Some(errand) = self.take_errand() else { return };
        let outcomes = Vec::from_iter(errand.tasks.iter().map(|&(partition, task)| {
            let (lands, is_heard) = luck();
            match task.filter(|_| lands) {
                Some(Beginning { state_epoch, origin }) => {
                    let new = (state_epoch, origin.start_offset());
                    let state = self.states.entry(partition).or_insert(new);
                    assert!(!origin.is_reset() || state.0 <= state_epoch, "a reset is fenced");
                    if origin.is_reset() && state.0 < state_epoch {
                        *state = new;
                    }
                }
                None if lands => _ = self.states.remove(&partition),
                None => {}
            }
            (lands && is_heard).then_some(()).ok_or(CoordinatorNotAvailable)
        }));
        self.stage.rehearsal.run(|groups, turn| groups.end_errand(errand, &outcomes, turn));
    }

    fn settle(&mut self) {
        for _ in 0..3 {
            self.stage.wait_ms(2_000);
            self.run_errand(|| (true, true));
        }
        assert!(self.take_errand().is_none());
    }

    fn first_of(&self, topic: &str) -> PartitionId {
        PartitionId { topic: self.stage.image.topic(topic).unwrap().id, index: 0 }
    }

    fn reset(&mut self, partition: PartitionId, offset: Offset) -> Pending {
        let offsets = [(partition, offset)];
        self.stage
            .rehearsal
            .run(|groups, turn| groups.reset_share_offsets(GROUP, &offsets, turn))
            .unwrap()
    }

    fn delete_group(&mut self) -> Result<Option<Pending>, ResponseError> {
        self.stage.rehearsal.run(|groups, turn| groups.delete_group(turn, GROUP))
    }

    fn fail_over(&mut self, compacts: bool) {
        let before = std::mem::take(&mut self.stage.rehearsal.machine.share);
        if compacts {
            self.stage.rehearsal.compact();
        }
        self.stage.rehearsal.reload();
        let after = &self.stage.rehearsal.machine.share;
        assert_eq!(after.bytes(), before.bytes());
        let forgetful = before.groups.into_iter().map(|(id, mut group)| {
            group.followed = None;
            (id, group)
        });
        assert_eq!(after.groups, BTreeMap::from_iter(forgetful));
    }
}

fn is_confirmed(pending: &mut Pending) -> bool {
    pending.0.try_recv() == Ok(Some(Ok(())))
}

#[test]
fn states_are_made_before_assignment_and_go_with_the_group_whatever_fails() {
    let mut confirmed_resets = 0;
    for seed in seeds() {
        let (mut random, mut scene) = (Rng::with_seed(seed), Scene::new(&[]));
        let mut reset: Option<(Pending, PartitionId, Offset)> = None;
        for step in 0..150 {
            let topic = TOPICS[random.usize(..2)];
            match random.u8(..20) {
                0..5 => {
                    _ = scene
                        .beat(["a", "b", "c"][random.usize(..3)], &TOPICS[..random.usize(1..3)])
                }
                5..12 => scene.run_errand(|| (random.u8(..8) > 0, random.u8(..8) > 0)),
                12..14 => scene.stage.wait_ms(random.u64(..3_000)),
                14 => scene.fail_over(random.bool()),
                15 if random.bool() => scene.stage.grow(topic, 1),
                15 => {
                    scene.stage.delete(topic);
                    scene.stage.grow(topic, 2);
                    reset = None;
                }
                16..18 => {
                    scene.leave_all();
                    let (partition, offset) = (scene.first_of(topic), Offset(step));
                    reset = Some((scene.reset(partition, offset), partition, offset));
                }
                18 => {
                    scene.leave_all();
                    let topics = BTreeSet::from([scene.first_of(topic).topic]);
                    _ = scene
                        .stage
                        .rehearsal
                        .run(|it, turn| it.delete_share_offsets(GROUP, topics, turn));
                    reset = None;
                }
                _ => {
                    scene.leave_all();
                    _ = scene.delete_group();
                    reset = None;
                }
            }
            if let Some((_, partition, offset)) = reset.take_if(|it| is_confirmed(&mut it.0)) {
                assert_eq!(scene.states[&partition].1, offset, "seed {seed}");
                confirmed_resets += 1;
            }
        }
        scene.leave_all();
        scene.beat("last", &TOPICS);
        scene.settle();
        let image = scene.stage.image.clone();
        assert_eq!(scene.beat("last", &TOPICS).len(), image.partition_count() - 1, "seed {seed}");
        scene.leave_all();
        assert!(scene.delete_group().unwrap().is_some());
        scene.fail_over(true);
        scene.settle();
        assert!(scene.states.keys().all(|&it| image.partition(it).is_none()), "seed {seed}");
        assert!(scene.delete_group().unwrap().is_none());
        scene.fail_over(false);
        assert_eq!(scene.stage.rehearsal.machine.share.bytes(), 0);
    }
    assert!(confirmed_resets > 0);
}

#[test]
fn a_reset_that_is_refused_says_so_and_holds_nobody_up() {
    let mut scene = Scene::new(&[]);
    let mut pending = scene.reset(scene.first_of("chores"), Offset(5));
    let errand = scene.take_errand().unwrap();
    scene
        .stage
        .rehearsal
        .run(|groups, turn| groups.end_errand(errand, &[Err(PolicyViolation)], turn));
    assert_eq!(pending.0.try_recv(), Ok(Some(Err(PolicyViolation))));
    assert!(scene.take_errand().is_none());
    scene.settle();
    assert_eq!(scene.beat("a", &["chores"]).len(), 1);
    assert_eq!(Vec::from_iter(scene.states.values().map(|it| it.1)), [Offset::NONE]);
}

#[test]
fn silent_members_go_and_a_group_expires_only_without_states() {
    let mut scene = Scene::new(&[("offsets.retention.check.interval.ms", "1000")]);
    scene.beat("a", &["jobs"]);
    scene.settle();
    scene.stage.wait_ms(38_000);
    assert_eq!(scene.delete_group().err(), Some(NonEmptyGroup));
    scene.stage.wait_ms(10_000);
    assert!(scene.stage.rehearsal.machine.share.groups[GROUP].members.is_empty());
    scene.stage.delete("jobs");
    scene.stage.wait_ms(3_000);
    assert_eq!(scene.delete_group().err(), Some(GroupIdNotFound));
}

#[test]
fn states_are_made_anew_when_their_topic_has_been_deleted() {
    let mut scene = Scene::new(&[]);
    scene.beat("a", &["jobs"]);
    scene.settle();
    scene.stage.delete(InternalTopic::ShareState.name());
    scene.states.clear();
    scene.stage.wait_ms(1);
    assert_eq!(scene.beat("a", &["jobs"]), []);
    scene.stage.grow(InternalTopic::ShareState.name(), 1);
    scene.settle();
    assert_eq!(scene.beat("a", &["jobs"]).len(), 3);
}

#[test]
fn only_added_partitions_begin_at_their_first_record() {
    let mut scene = Scene::new(&[]);
    scene.reset(scene.first_of("jobs"), Offset(7));
    scene.settle();
    scene.fail_over(true);
    scene.stage.grow("jobs", 1);
    scene.beat("a", &["jobs"]);
    scene.fail_over(true);
    scene.beat("a", &["jobs"]);
    scene.settle();
    let starts = Vec::from_iter(scene.states.values().map(|(_, start)| start.0));
    assert_eq!(starts, [7, -1, -1, 0]);
}

#[test]
fn a_long_id_and_a_full_coordinator_are_refused() {
    let mut scene = Scene::new(&[]);
    let longest = "g".repeat(MAX_SHARE_GROUP_ID_BYTES);
    assert_eq!(scene.send(&format!("{longest}g"), "a", 0, &TOPICS).err(), Some(InvalidRequest));
    assert_eq!(scene.send(&longest, "a", 0, &TOPICS).err(), None);
    scene.stage.rehearsal.share_bytes = 0;
    assert_eq!(scene.send(GROUP, "a", 0, &TOPICS).err(), Some(GroupMaxSizeReached));
    let refused =
        scene.stage.rehearsal.run(|groups, turn| groups.reset_share_offsets(GROUP, &[], turn));
    assert_eq!(refused.err().map(|error| error.code), Some(GroupMaxSizeReached));
}
