use kafka_protocol::ResponseError::*;

use super::*;
use crate::types::limits::*;

#[test]
fn a_commit_must_fit_a_batch_but_a_deletion_need_not() {
    let mut coordinator = coordinator(&[]);
    let too_many = commit(&reader(), ORDERS, 0..30_000, 1);
    assert_eq!(coordinator.submit(too_many), Err(InvalidCommitOffsetSize));
    assert_eq!(coordinator.fetch("orders", false), Ok(-1));
    for first in (0..30_000).step_by(5_000) {
        coordinator.submit(commit(&reader(), ORDERS, first..first + 5_000, 1)).unwrap();
    }
    coordinator.run(|groups, turn| groups.delete_group(turn, "readers")).unwrap();
    assert_eq!(coordinator.machine.offsets, Default::default());
}

#[test]
fn a_coordinator_full_of_offsets_takes_only_commits_that_replace_them() {
    const METADATA_BYTES: usize = 32_000;
    let mut coordinator = coordinator(&[]);
    let most = coordinator.share_bytes / 8 * 7 / METADATA_BYTES;
    let mut add = |partition| {
        let mut commit = commit(&reader(), ORDERS, [partition], 1);
        commit.partitions[0].metadata = "m".repeat(METADATA_BYTES).into();
        coordinator.submit(commit)
    };

    let taken = (0..=most as i32).take_while(|&partition| add(partition).is_ok()).count();
    assert!((most * 99 / 100..most).contains(&taken), "{taken}");
    assert_eq!(coordinator.commit(&reader(), REFUNDS, 2), Err(InvalidCommitOffsetSize));
    assert_eq!(coordinator.commit(&reader(), ORDERS, 2), Ok(()));
    assert_eq!(coordinator.commit(&reader(), REFUNDS, 2), Ok(()), "that freed its metadata");
}

#[test]
fn members_are_bounded_by_their_memory_until_they_go() {
    let mut coordinator = coordinator(&[("group.initial.rebalance.delay.ms", "3000")]);
    let metadata = vec![0; coordinator.share_bytes / 8 * 7 / 10].into();
    let bulky = Member { metadata, ..reader() };
    let errors = [(); 10].map(|()| coordinator.join_error(&bulky));
    assert_eq!(errors[8..], [None, Some(GroupMaxSizeReached)]);
    coordinator.advance(seconds(60));
    assert_eq!(coordinator.join_error(&bulky), None);
}

#[test]
fn ids_that_are_handed_out_count_as_members() {
    let mut coordinator = coordinator(&[]);
    let mut ask = || answer(&mut coordinator.join_at(9, &reader())).unwrap().error_code.err();
    assert!((0..MAX_CLASSIC_GROUP_MEMBERS).all(|_| ask() == Some(MemberIdRequired)));
    assert_eq!(ask(), Some(GroupMaxSizeReached));
}

#[test]
fn new_groups_are_refused_while_those_that_exist_can_still_grow() {
    let mut coordinator = coordinator(&[]);
    coordinator.commit(&reader(), ORDERS, 1).unwrap();
    coordinator.share_bytes =
        3 * crate::coordinator::Machine::memory_bytes(&coordinator.machine) / 2;
    assert_eq!(coordinator.commit(&Member::of("new"), ORDERS, 1), Err(InvalidCommitOffsetSize));
    assert_eq!(coordinator.commit(&reader(), REFUNDS, 1), Ok(()));
}

#[test]
fn groups_are_bounded_in_number() {
    let mut coordinator = coordinator(&[]);
    coordinator.share_bytes = usize::MAX;

    for number in 0..MAX_GROUPS_PER_COORDINATOR {
        coordinator.machine.classic.add_empty(number.to_string().into(), 0);
    }
    assert_eq!(coordinator.commit(&reader(), ORDERS, 1), Err(InvalidCommitOffsetSize));
    let mut join = Parked::new();
    coordinator.run(|it, turn| it.join_group(turn, reader().join(), 9, Client::default(), join.0));
    assert_eq!(answer(&mut join.1).unwrap().error_code.err(), Some(GroupMaxSizeReached));
    assert_eq!(coordinator.commit(&Member::of("7"), ORDERS, 1), Ok(()));
}

#[test]
fn the_longest_instance_id_still_gives_an_id_that_a_record_can_hold() {
    let mut coordinator = coordinator(&[]);
    let [member] = coordinator.settle([reader().instance(&"é".repeat(MAX_GROUP_TEXT_BYTES / 2))]);
    coordinator.reload();
    assert_eq!(coordinator.heartbeat(&member), Ok(()));
}

#[test]
fn each_offset_is_charged_its_group_s_id() {
    let mut coordinator = coordinator(&[]);
    let id = "g".repeat(MAX_GROUP_TEXT_BYTES);
    coordinator.submit(commit(&Member::of(&id), ORDERS, 0..10, 1)).unwrap();
    assert!(coordinator.machine.offsets.bytes() > 10 * id.len());
    let written = coordinator.log_length();
    let repeats = [("orders".into(), Vec::from_iter((0..200_000).map(|index| index % 20)))];
    coordinator.run(|groups, turn| groups.delete_offsets(turn, &id, &repeats)).unwrap();
    assert_eq!((coordinator.log_length(), coordinator.machine.offsets.bytes()), (written + 10, 0));
}
