//! Too much of anything, and a coordinator that is short of memory.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::streams_group_heartbeat_request::TaskOffset;

use super::super::task::Role;
use super::*;
use crate::coordinator::group::on_wire;
use crate::types::limits::{MAX_REPORTED_TASKS, MAX_STREAMS_ID_BYTES};

impl Stage {
    /// The active tasks and the standbys that the members hold.
    fn copies(&self) -> [usize; 2] {
        let held = || self.application().members.values().flat_map(|it| it.holding.units());
        [Role::Active, Role::Standby].map(|role| held().filter(|task| task.role == role).count())
    }

    fn assert_within_share(&self) {
        assert!(self.rehearsal.machine.streams.bytes() <= self.rehearsal.share_bytes / 8 * 7);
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
    let tasks = harness::streams::tasks("0", &vec![0; MAX_REPORTED_TASKS + 1]);
    for (member, error) in [
        (member("m").in_epoch(1).owning(vec![tasks]), InvalidRequest),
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
fn a_topology_or_a_member_that_outweighs_the_room_is_refused() {
    let mut stage = stage(&[]);
    stage.rehearsal.share_bytes = 1 << 20;
    // Either makes a record of about 50 KB, and takes megabytes of memory.
    let (mut heavy, mut tagged) = (member("m"), member("m"));
    heavy.topology().subtopologies[0].state_changelog_topics[0].topic_configs =
        vec![Default::default(); 15_000];
    let tags = (0..8_000).map(|number| harness::streams::pair(&number.to_string(), ""));
    tagged.next.client_tags = Some(tags.collect());
    for member in [heavy, tagged] {
        assert_eq!(stage.exchange(&member).err(), Some(GroupMaxSizeReached));
    }
    assert!(stage.rehearsal.machine.group(GROUP).is_none());
    stage.answer(&mut member("m"));
    stage.rehearsal.share_bytes = stage.rehearsal.machine.streams.bytes();
    assert_eq!(stage.exchange(&member("n")).err(), Some(GroupMaxSizeReached));
}

#[test]
fn tasks_wait_for_room_standbys_go_without_and_a_leaver_is_always_replaced() {
    let mut stage = Stage::new(&[], &[("orders", 1_000), ("totals", 1_000)]);
    stage.set_standbys(2);
    stage.rehearsal.share_bytes = 200_000;
    let mut members = ["m", "n", "o"].map(member);
    stage.settle(&mut members);
    assert!(told(&stage.answer(&mut members[0])).contains("no room for the tasks"));
    assert_eq!(stage.copies(), [0, 0]);

    stage.rehearsal.share_bytes = 800_000;
    stage.answer(&mut members[0]);
    let reserved = stage.rehearsal.machine.streams.bytes();
    stage.settle(&mut members);
    assert_eq!(
        (stage.copies(), stage.rehearsal.machine.streams.bytes()),
        ([1_000, 1_000], reserved)
    );
    stage.assert_within_share();

    stage.rehearsal.share_bytes = 0;
    stage.exchange(&members[0].in_epoch(-1)).unwrap();
    stage.settle(&mut members[1..]);
    assert_eq!(stage.copies(), [1_000, 1_000]);
}

#[test]
fn of_reported_offsets_one_for_each_task_is_kept_while_memory_is_plenty() {
    let (mut stage, mut member) = (stage(&[]), member("m"));
    let offsets = [("0", 1, 5), ("0", 1, 7), ("0", 2, 1), ("0", -1, 1), ("gone", 0, 1)];
    let offsets = offsets.map(|(id, partition, offset)| {
        let report = TaskOffset::default().with_subtopology_id(id.into());
        report.with_partition(partition).with_offset(offset)
    });
    let mut kept = |stage: &mut Stage| {
        member.next.task_offsets = Some(offsets.to_vec());
        stage.answer(&mut member);
        let reached = &stage.application().own.unrecorded.offsets.of("m").reached;
        Vec::from_iter(reached.iter().map(|(task, offset)| (task.partition, *offset)))
    };
    assert_eq!(kept(&mut stage), [(1, 7)]);
    stage.delete("totals");
    assert_eq!(kept(&mut stage), [(1, 7), (2, 1)], "the tasks are not known");
    stage.fail_over();
    stage.rehearsal.share_bytes = stage.rehearsal.machine.streams.bytes() * 3;
    assert_eq!(kept(&mut stage), []);
}
