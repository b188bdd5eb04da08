//! What needs a clock, a reload or a lost reply.

use std::sync::Arc;

use harness::streams::tasks;
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::streams_group_heartbeat_request::TaskIds;

use super::*;
use crate::coordinator::group::{Commit, Committer, PartitionCommit, on_wire};
use crate::types::PartitionId;

/// The active and the standby tasks that it was last given.
fn held(member: &StreamsMember) -> [Option<Vec<TaskIds>>; 2] {
    [member.next.active_tasks.clone(), member.next.standby_tasks.clone()]
}

fn of(active: &[i32], standby: &[i32]) -> [Option<Vec<TaskIds>>; 2] {
    [active, standby].map(|it| Some(Vec::from_iter((!it.is_empty()).then(|| tasks("0", it)))))
}

impl Stage {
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
    assert_eq!(held(&second), of(&[0, 1], &[]));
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
fn a_static_member_that_returns_in_another_process_leaves_its_new_siblings_their_tasks() {
    let mut stage = stage(&[("group.streams.assignment.interval.ms", "1000")]);
    stage.set_standbys(1);
    let mut members = [member("m").instance("i"), member("n")];
    stage.settle(&mut members);
    assert_eq!(held(&members[0]), of(&[0], &[1]));
    // A new target, so that the next one must wait.
    stage.answer(&mut member("idle").process("process-n"));
    stage.exchange(&members[0].in_epoch(-2)).unwrap();
    members[0] = member("o").instance("i").process("process-n");
    stage.answer(&mut members[0]);
    assert_eq!(held(&members[0]), of(&[], &[]));
    stage.exchange(&member("idle").in_epoch(-1)).unwrap();
    stage.settle(&mut members);
    assert_eq!(members.each_ref().map(held), [of(&[0], &[]), of(&[1], &[])]);
}

#[test]
fn a_task_waits_for_a_sibling_that_has_missed_its_promotion_and_still_has_the_standby() {
    let mut stage = stage(&[]);
    stage.set_standbys(1);
    let mut members = [member("m"), member("n")];
    stage.settle(&mut members);
    let [first, mut second] = members;
    stage.exchange(&first.in_epoch(-1)).unwrap();
    stage.answer(&mut second);
    assert_eq!(held(&second), of(&[0, 1], &[]));
    let mut sibling = member("o").process("process-n");
    stage.answer(&mut sibling);
    // It names both as standbys, so that the test holds whichever it must give up.
    [second.next.active_tasks, second.next.standby_tasks] = of(&[], &[0, 1]);
    stage.answer(&mut second);
    assert_eq!(stage.answer(&mut sibling).active_tasks, None);
    let mut members = [second, sibling];
    stage.settle(&mut members);
    assert_eq!(members.each_ref().map(held), [of(&[0], &[]), of(&[1], &[])]);
}

#[test]
fn a_static_member_cannot_join_under_the_id_of_another() {
    let mut stage = stage(&[]);
    let mut members = [member("m"), member("n").instance("i")];
    stage.settle(&mut members);
    stage.exchange(&members[1].in_epoch(-2)).unwrap();
    let written = stage.rehearsal.log_length();
    assert_eq!(stage.exchange(&member("m").instance("i")).err(), Some(FencedInstanceId));
    assert_eq!(stage.rehearsal.log_length(), written);
}

#[test]
fn a_change_renews_only_its_own_endpoint_and_each_member_is_sent_the_list_once() {
    let mut stage = stage(&[]);
    stage.grow("refunds", 1);
    let parts = [Part::reading(&["orders", "refunds"])];
    let mut members = ["m", "n"].map(|id| StreamsMember::of(GROUP, id, &parts).endpoint(1));
    stage.settle(&mut members);
    let before = stage.application().own.endpoints.list();
    members[1] = members[1].clone().endpoint(2);
    let after = stage.exchange(&members[1]).unwrap().endpoints.unwrap();
    let is_shared = |id: &str| Arc::ptr_eq(&before.entries[id], &after.entries[id]);
    assert_eq!(["m", "n"].map(is_shared), [true, false]);
    let mut inputs = |stage: &mut Stage| {
        let list = stage.answer(&mut members[0]).partitions_by_user_endpoint?;
        Some(Vec::from_iter(list.iter().map(|entry| entry.active_partitions.len())))
    };
    assert_eq!([(); 2].map(|()| inputs(&mut stage)), [Some(vec![2, 1]), None]);
    // No task moves, but one has another partition.
    stage.grow("refunds", 1);
    assert_eq!([(); 2].map(|()| inputs(&mut stage)), [Some(vec![2, 2]), None]);
}
