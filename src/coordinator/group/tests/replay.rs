//! Random requests, after which a machine that is loaded from the log must agree with the one that
//! wrote it, before and after compaction.

use std::collections::BTreeMap;

use fastrand::Rng;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;

use super::*;
use crate::coordinator::Machine;

const GROUPS: [&str; 2] = ["readers", "writers"];

struct Actor {
    member: Member,
    join: Option<Receiver<JoinGroupResponse>>,
    sync: Option<Receiver<SyncGroupResponse>>,
}

impl Actor {
    fn act(&mut self, coordinator: &mut Coordinator, all: &[Member], random: &mut Rng) {
        let member = &mut self.member;
        let (topic, offset) = ([ORDERS, REFUNDS][random.usize(..2)], random.i64(..));
        let partitions = 0..random.i32(1..4);
        match random.u8(..20) {
            0..5 => self.join = Some(coordinator.join_at(random.i16(3..=9), member)),
            5..10 => {
                let parts = Vec::from_iter(all.iter().map(|it| (it, it.id.as_bytes())));
                self.sync = Some(coordinator.sync(member, &parts));
            }
            10..12 => _ = coordinator.heartbeat(member),
            12..14 => _ = coordinator.submit(commit(member, topic, partitions, offset)),
            14..17 => {
                let commit = commit(&Member::of(&member.group), topic, partitions, offset);
                _ = coordinator.commit_in(random.i64(0..3), commit);
            }
            17 => _ = coordinator.leave(member),
            18 => *member = member.with_id("").in_generation(-1),
            _ => member.protocols.reverse(),
        }
    }

    fn hear(&mut self) {
        if let Some(response) = self.join.as_mut().and_then(answer) {
            self.join = None;
            self.member.learn(&response);
            if response.error_code.err() == Some(ResponseError::UnknownMemberId) {
                self.member = self.member.with_id("");
            }
        }
        if let Some(response) = self.sync.as_mut().and_then(answer) {
            self.sync = None;
            let is_someones = response.assignment.is_empty() || response.error_code == 0;
            assert!(is_someones, "an error came with an assignment");
        }
    }
}

fn operate(coordinator: &mut Coordinator, random: &mut Rng) {
    let id = GROUPS[random.usize(..2)];
    match random.u8(..10) {
        0..4 => coordinator.advance(seconds(random.u64(..8))),
        4..7 => coordinator.append_marker(ProducerId(random.i64(0..3)), random.bool()),
        7 => _ = coordinator.run(|groups, turn| groups.delete_group(turn, id)),
        8 => {
            let topics = [("refunds".into(), vec![1, 2])];
            _ = coordinator.run(|groups, turn| groups.delete_offsets(turn, id, &topics));
        }
        _ => coordinator.advance(seconds(40)),
    }
}

/// A rebalance under way is not stored, nor is a group that has had no member.
fn lasting_groups(groups: &Groups) -> BTreeMap<&'static str, (i32, DescribedGroup)> {
    let described = GROUPS.into_iter().filter_map(|id| {
        let (group, stored) = (groups.describe_group(id).ok()?, groups.classic.find(id)?.stored());
        let lasts = matches!(&*group.group_state, "Stable" | "Empty") && stored.generation > 0;
        lasts.then_some((id, (stored.generation, group)))
    });
    described.collect()
}

#[test]
fn a_machine_equals_its_log() {
    let (mut stable_groups, mut pending_offsets) = (0, 0);
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let mut coordinator = coordinator(&[
            ("offsets.retention.minutes", "1"),
            ("offsets.retention.check.interval.ms", "20000"),
        ]);
        let mut actors = Vec::from_iter((0..6).map(|number| {
            let group = Member::of(GROUPS[number % 2]).group;
            let member = Member { group, protocols: vec!["range", "sticky"], ..reader() };
            let member = if number < 2 { member.instance("north") } else { member };
            Actor { member, join: None, sync: None }
        }));
        for _ in 0..random.usize(20..300) {
            let all = Vec::from_iter(actors.iter().map(|actor| actor.member.clone()));
            match actors.get_mut(random.usize(..7)) {
                Some(actor) => actor.act(&mut coordinator, &all, &mut random),
                None => operate(&mut coordinator, &mut random),
            }
            actors.iter_mut().for_each(Actor::hear);
        }
        let writer = std::mem::take(&mut coordinator.machine);
        let expected = lasting_groups(&writer);
        for _ in ["as written", "compacted"] {
            coordinator.reload();
            assert_eq!(coordinator.machine.offsets, writer.offsets, "seed {seed}");
            let mut loaded = lasting_groups(&coordinator.machine);
            loaded.retain(|id, _| expected.contains_key(id) || writer.group(id).is_none());
            assert_eq!(loaded, expected, "seed {seed}");
            coordinator.compact();
        }
        stable_groups += expected.values().filter(|(_, it)| !it.members.is_empty()).count();
        let slots = GROUPS.iter().flat_map(|id| writer.offsets.slots(id));
        pending_offsets += slots.flat_map(|(_, _, slot)| slot.pending()).count();

        // Left alone, everything expires.
        coordinator.machine = writer;
        (0..3).for_each(|producer| coordinator.append_marker(ProducerId(producer), true));
        coordinator.advance(seconds(600));
        actors.iter_mut().for_each(Actor::hear);
        assert!(actors.iter().all(|it| it.join.is_none() && it.sync.is_none()), "seed {seed}");
        let Groups { classic, offsets, sweep, .. } = &coordinator.machine;
        assert_eq!((classic.bytes(), offsets), (0, &Default::default()), "seed {seed}");
        assert_eq!(coordinator.machine.next_deadline(), Some(sweep.deadline()), "seed {seed}");
    }
    assert!(stable_groups >= 20 && pending_offsets >= 100, "{stable_groups} {pending_offsets}");
}
