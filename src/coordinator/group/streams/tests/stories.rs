//! What needs a clock, a reload or a full coordinator.

use harness::streams::tasks;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::StreamsGroupHeartbeatResponse;
use kafka_protocol::messages::streams_group_heartbeat_request::TaskOffset;

use super::*;
use crate::coordinator::group::{Commit, Committer, PartitionCommit, on_wire};
use crate::types::PartitionId;
use crate::types::limits::MAX_STREAMS_ID_BYTES;

fn stage(settings: &[(&str, &str)]) -> Stage {
    Stage::new(settings, &[("orders", 2), ("totals", 2)])
}

fn member(id: &str) -> StreamsMember {
    StreamsMember::of(GROUP, id, &[Part::reading(&["orders"]).with_store("totals")])
}

impl Stage {
    fn answer(&mut self, member: &mut StreamsMember) -> StreamsGroupHeartbeatResponse {
        let response = self.exchange(member).unwrap().response;
        member.learn(&response);
        response
    }

    fn commit_as(&mut self, member: &str, epoch: i32, index: i32) -> Result<(), ResponseError> {
        let partition = PartitionId { topic: self.image.topic("orders").unwrap().id, index };
        let committer = Committer {
            member_id: on_wire(member),
            generation_or_epoch: epoch,
            version: 9,
            ..Committer::default()
        };
        let partitions =
            vec![PartitionCommit { partition, offset: 1, leader_epoch: 0, metadata: "".into() }];
        let commit = Commit { group_id: GROUP.into(), committer, retention_ms: None, partitions };
        self.rehearsal.run(|groups, turn| groups.commit_offsets(turn, commit))
    }
}

#[test]
fn those_that_join_within_the_initial_delay_share_the_first_assignment() {
    let mut stage = stage(&[("group.streams.initial.rebalance.delay.ms", "3000")]);
    let mut members = [member("m"), member("n")];
    for member in &mut members {
        let reply = stage.answer(member);
        assert_eq!((reply.active_tasks, reply.status.unwrap()[0].status_code), (Some(vec![]), 5));
        stage.wait_ms(1_499);
    }
    assert_eq!(stage.application().progress(), "Assigning");
    stage.wait_ms(2);
    assert_eq!(stage.application().progress(), "Reconciling");
    for (partition, member) in (0..).zip(&mut members) {
        assert_eq!(stage.answer(member).status, Some(vec![]));
        assert_eq!(member.next.active_tasks, Some(vec![tasks("0", &[partition])]));
    }
}

#[test]
fn a_task_changes_its_role_in_one_reply_even_if_that_is_lost() {
    let mut stage = stage(&[]);
    stage.set_standbys(1);
    let [mut first, mut second] = [member("m"), member("n")];
    let held = |it: &StreamsMember| [it.next.active_tasks.clone(), it.next.standby_tasks.clone()];
    let of = |active, standby| [active, standby].map(|it: &[i32]| Some(vec![tasks("0", it)]));
    stage.answer(&mut first);
    stage.answer(&mut second);
    stage.answer(&mut first);
    assert_eq!(held(&first), of(&[0], &[1]));
    stage.answer(&mut first);
    stage.answer(&mut second);
    assert_eq!(held(&second), of(&[1], &[0]));
    stage.exchange(&first.in_epoch(-1)).unwrap();
    stage.exchange(&second).unwrap();
    stage.answer(&mut second);
    assert_eq!(held(&second), [Some(vec![tasks("0", &[0, 1])]), Some(vec![])]);
}

#[test]
fn a_new_coordinator_takes_a_crossing_commit_and_sends_the_endpoints_again() {
    let mut stage = stage(&[]);
    let [mut first, mut second] = [member("m").endpoint(1), member("n")];
    stage.answer(&mut first);
    stage.answer(&mut second);
    (0..2).for_each(|_| drop(stage.answer(&mut first)));
    assert_eq!(stage.answer(&mut first).partitions_by_user_endpoint, None);
    stage.fail_over();
    assert_eq!([0, 1].map(|index| stage.commit_as("m", 2, index)), [Ok(()), Err(StaleMemberEpoch)]);
    let reply = stage.answer(&mut first);
    assert_eq!((reply.member_epoch, reply.active_tasks), (3, None));
    assert_eq!(reply.partitions_by_user_endpoint.unwrap()[0].active_partitions[0].partitions, [0]);
}

#[test]
fn offsets_expire_only_without_members_and_take_the_group_with_them() {
    let settings =
        [("offsets.retention.minutes", "1"), ("offsets.retention.check.interval.ms", "1000")];
    let (mut stage, mut member) = (stage(&settings), member("m"));
    stage.answer(&mut member);
    stage.commit_as("m", 2, 0).unwrap();
    for _ in 0..4 {
        stage.wait_ms(30_000);
        stage.answer(&mut member);
    }
    assert!(stage.rehearsal.machine.offsets.of_group(GROUP).is_some());
    stage.wait_ms(47_000);
    assert!(stage.rehearsal.machine.group(GROUP).is_none());
    assert!(stage.rehearsal.machine.offsets.of_group(GROUP).is_none());
}

#[test]
fn a_full_coordinator_refuses_members_and_does_without_their_offsets() {
    let (mut stage, mut first) = (stage(&[]), member("m"));
    stage.answer(&mut first);
    let weight = |stage: &Stage| stage.rehearsal.machine.streams.bytes();
    let without_offsets = weight(&stage);
    for (share_bytes, is_kept) in [(without_offsets, false), (1 << 20, true)] {
        stage.rehearsal.share_bytes = share_bytes;
        first.next.task_offsets = Some(vec![TaskOffset::default(); 100]);
        stage.answer(&mut first);
        assert_eq!(weight(&stage) > without_offsets, is_kept);
        assert_eq!(stage.exchange(&member("n")).err(), (!is_kept).then_some(GroupMaxSizeReached));
    }
}

#[test]
fn what_exceeds_a_limit_is_refused_and_leaves_no_group() {
    let mut stage = stage(&[]);
    let long = "x".repeat(MAX_STREAMS_ID_BYTES + 1);
    let [mut long_id, mut negative, mut twice] = ["m"; 3].map(member);
    long_id.topology().subtopologies[0].subtopology_id = on_wire(&long);
    negative.topology().epoch = -1;
    twice
        .topology()
        .subtopologies
        .push(Part::reading(&["other"]).0.with_subtopology_id("0".into()));
    let names = Vec::from_iter((0..5_000).map(|number| format!("{number:0249}")));
    let huge = Part::reading(&Vec::from_iter(names.iter().map(String::as_str)));
    for (member, error) in [
        (member("m").process(&long), InvalidRequest),
        (long_id, StreamsInvalidTopology),
        (twice, StreamsInvalidTopology),
        (negative, StreamsInvalidTopologyEpoch),
        (StreamsMember::of(GROUP, "m", &[huge]), MessageTooLarge),
    ] {
        assert_eq!(stage.exchange(&member).err(), Some(error));
    }
    assert!(stage.rehearsal.machine.group(GROUP).is_none());
}

#[test]
fn a_count_passes_along_a_long_chain_that_is_numbered_backwards() {
    const LINKS: usize = 5_000;
    let link = |place: usize| {
        Part::reading(&[])
            .and_repartitioned(&format!("t{}", place + 1), 0)
            .writing(&format!("t{place}"))
    };
    let source = Part::reading(&["orders"]).writing(&format!("t{LINKS}"));
    let parts = Vec::from_iter((0..LINKS).map(link).chain([source]));
    let reply = stage(&[]).exchange(&StreamsMember::of(GROUP, "m", &parts)).unwrap();
    assert_eq!(Vec::from_iter(reply.missing_topics.iter().map(|it| it.num_partitions)), [2; LINKS]);
}
