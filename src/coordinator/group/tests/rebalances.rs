use kafka_protocol::ResponseError::*;

use super::*;

#[test]
fn the_first_rebalance_waits_while_members_keep_coming() {
    let mut coordinator = coordinator(&[("group.initial.rebalance.delay.ms", "3000")]);
    let mut first = coordinator.join(&reader());
    coordinator.advance(seconds(2));
    let second = coordinator.join(&reader());
    coordinator.advance(seconds(3));
    assert!(answer(&mut first).is_none());
    coordinator.advance(seconds(1));
    assert_eq!(joined(&mut reader(), first).members.len(), 2);
    assert_eq!(joined(&mut reader(), second).generation_id, 1);
}

#[test]
fn the_first_rebalance_waits_no_longer_than_its_timeout() {
    let mut coordinator = coordinator(&[("group.initial.rebalance.delay.ms", "3000")]);
    let mut joins = Vec::new();
    for _ in 0..30 {
        assert!(joins.iter_mut().all(|join| answer(join).is_none()));
        joins.push(coordinator.join(&reader()));
        coordinator.advance(seconds(2));
    }
    assert_eq!(joined(&mut reader(), joins.remove(0)).members.len(), 30);
}

#[test]
fn heartbeats_and_commits_keep_a_session_and_silence_ends_it() {
    let mut coordinator = coordinator(&[]);
    let [beating, committing, silent] = coordinator.settle([reader(), reader(), reader()]);
    coordinator.advance(seconds(9));
    assert_eq!(coordinator.heartbeat(&beating), Ok(()));
    assert_eq!(coordinator.commit(&committing, ORDERS, 1), Ok(()));
    coordinator.advance(seconds(9));
    assert_eq!(coordinator.heartbeat(&silent), Err(UnknownMemberId));
    assert_eq!(coordinator.state("readers"), ("PreparingRebalance".into(), 2));
    coordinator.advance(seconds(1));
    assert_eq!(coordinator.state("readers"), ("Empty".into(), 0));
}

#[test]
fn a_member_outlives_its_session_while_it_waits_for_one_that_never_joins() {
    let mut coordinator = coordinator(&[]);
    let [slow, mut waiting] = coordinator.settle([reader(), reader()]);
    waiting.metadata = "changed".into();
    let mut join = coordinator.join(&waiting);
    for _ in 0..12 {
        assert!(answer(&mut join).is_none());
        assert_eq!(coordinator.heartbeat(&slow), Err(RebalanceInProgress));
        coordinator.advance(seconds(5));
    }
    let response = joined(&mut waiting, join);
    assert_eq!((response.leader, response.members.len()), (waiting.id, 1));
    assert_eq!(waiting.generation, slow.generation + 1);
}

#[test]
fn a_leader_that_never_syncs_is_dropped_and_the_others_join_again() {
    let mut coordinator = coordinator(&[]);
    let [mut leader, mut follower] = coordinator.settle([reader(), reader()]);
    let (first, second) = (coordinator.join(&leader), coordinator.join(&follower));
    joined(&mut leader, first);
    joined(&mut follower, second);
    let mut sync = coordinator.sync(&follower, &[]);
    for _ in 0..12 {
        assert_eq!(coordinator.heartbeat(&leader), Ok(()));
        coordinator.advance(seconds(5));
    }
    assert_eq!(answer(&mut sync).unwrap().error_code.err(), Some(RebalanceInProgress));
    assert_eq!(coordinator.heartbeat(&leader), Err(UnknownMemberId));
    assert_eq!(coordinator.heartbeat(&follower), Err(RebalanceInProgress));
}

#[test]
fn an_id_that_is_never_used_holds_up_a_rebalance_for_one_session() {
    let mut coordinator = coordinator(&[]);
    let [mut member] = coordinator.settle([reader()]);
    let invitation = answer(&mut coordinator.join_at(4, &reader())).unwrap();
    assert_eq!(invitation.error_code.err(), Some(MemberIdRequired));
    let mut join = coordinator.join(&member);
    coordinator.advance(seconds(9));
    assert!(answer(&mut join).is_none());
    coordinator.advance(seconds(1));
    assert_eq!(joined(&mut member, join).members.len(), 1);
    let late = reader().with_id(&invitation.member_id);
    assert_eq!(coordinator.join_error(&late), Some(UnknownMemberId));
}

#[test]
fn a_new_member_waits_five_minutes_at_most() {
    let mut coordinator = coordinator(&[]);
    let patient = Member { session_timeout_ms: 900_000, rebalance_timeout_ms: 900_000, ..reader() };
    coordinator.settle([patient]);
    let mut join = coordinator.join(&reader());
    coordinator.advance(seconds(299));
    assert!(answer(&mut join).is_none());
    coordinator.advance(seconds(1));
    assert_eq!(answer(&mut join).unwrap().error_code.err(), Some(UnknownMemberId));
}

#[test]
fn a_new_coordinator_keeps_the_assignment_and_starts_the_sessions_anew() {
    let mut coordinator = coordinator(&[]);
    let [leader, follower] = coordinator.settle([reader(), reader().instance("north")]);
    let described = coordinator.machine.describe_group("readers");
    coordinator.advance(seconds(9));
    coordinator.reload();
    coordinator.advance(seconds(9));
    assert_eq!(coordinator.machine.describe_group("readers"), described);
    let sync = answer(&mut coordinator.sync(&follower, &[])).unwrap();
    assert_eq!(sync.assignment, follower.id.as_bytes());
    coordinator.advance(seconds(1));
    assert_eq!(coordinator.heartbeat(&leader), Err(UnknownMemberId));
}

#[test]
fn a_static_member_stays_replaced_under_a_new_coordinator() {
    let mut coordinator = coordinator(&[]);
    let [other, former] = coordinator.settle([reader(), reader().instance("north")]);
    let mut restarted = former.with_id("");
    let join = coordinator.join(&restarted);
    assert_eq!(joined(&mut restarted, join).generation_id, former.generation);
    coordinator.reload();
    assert_eq!(coordinator.heartbeat(&former), Err(FencedInstanceId));
    assert_eq!(coordinator.heartbeat(&other), Ok(()));
    let sync = answer(&mut coordinator.sync(&restarted, &[])).unwrap();
    assert_eq!(sync.assignment, former.id.as_bytes());
}

#[test]
fn what_cannot_be_stored_does_not_take_effect() {
    let mut coordinator = coordinator(&[]);
    let [mut leader] = coordinator.settle([reader().instance("north")]);
    coordinator.refusal = Some(CoordinatorNotAvailable);
    assert_eq!(coordinator.join_error(&leader.with_id("")), Some(CoordinatorNotAvailable));
    assert_eq!(coordinator.heartbeat(&leader), Ok(()));
    assert_eq!(coordinator.commit(&leader, ORDERS, 1), Err(CoordinatorNotAvailable));
    assert_eq!(coordinator.fetch("orders", false), Ok(-1));

    let join = coordinator.join(&leader);
    assert_eq!(joined(&mut leader, join).leader, leader.id);
    let sync = answer(&mut coordinator.sync(&leader, &[(&leader, b"all")])).unwrap();
    assert_eq!((sync.error_code.err(), sync.assignment.len()), (Some(CoordinatorNotAvailable), 0));
    assert_eq!(coordinator.heartbeat(&leader), Err(RebalanceInProgress));
}

#[test]
fn a_group_above_a_lowered_maximum_keeps_those_that_join_first() {
    let mut coordinator = coordinator(&[]);
    let [late, mut first, mut second] = coordinator.settle([reader(), reader(), reader()]);
    coordinator.config.groups.max_size = 2;
    coordinator.reload();
    assert_eq!(coordinator.heartbeat(&first), Err(RebalanceInProgress));
    let joins = (coordinator.join(&first), coordinator.join(&second));
    assert_eq!(coordinator.join_error(&late), Some(GroupMaxSizeReached));
    assert_eq!(
        joined(&mut first, joins.0).members.len() + joined(&mut second, joins.1).members.len(),
        2
    );
}

#[test]
fn a_rebalance_of_500_writes_one_record_and_lists_the_members_once() {
    let mut coordinator = coordinator(&[]);
    let mut members = coordinator.settle([(); 500].map(|()| reader()));
    let records = coordinator.log_length();
    let joins = Vec::from_iter(members.iter().map(|member| coordinator.join(member)));
    let replies = members.iter_mut().zip(joins).map(|(member, join)| joined(member, join));
    assert_eq!(replies.map(|reply| reply.members.len()).sum::<usize>(), 500);
    let syncs = Vec::from_iter(members.iter().rev().map(|member| coordinator.sync(member, &[])));
    assert!(syncs.into_iter().all(|mut sync| answer(&mut sync).unwrap().error_code == 0));
    assert_eq!(coordinator.log_length(), records + 1);
}
