//! No partition is left without an owner when a group changes its protocol.

use super::super::embedded::write_assignment;
use super::clients::Consumer;
use super::*;
use crate::coordinator::group::classic::{StoredGroup, StoredMember};
use crate::coordinator::group::record::GroupRecord;
use crate::protocol::Writer;

#[test]
fn the_rebalance_after_a_downgrade_survives_a_new_coordinator() {
    let mut stage = Stage::new(&[], &[("a", 2)]);
    let mut classic = Consumer { is_classic: true, topics: vec!["a"], ..Consumer::default() };
    let mut settle = |stage: &mut Stage| {
        (0..10).for_each(|_| classic.act(stage, None));
        classic.owned.len()
    };
    stage.send(join("m", &["a"])).unwrap();
    assert_eq!(settle(&mut stage), 0);
    stage.send(beat("m", -1)).unwrap();
    stage.reload();
    assert_eq!(settle(&mut stage), 2);
    stage.reload();
    assert_eq!(stage.rehearsal.machine.group(GROUP).unwrap().listing().state, "Stable");
}

#[test]
fn an_upgrade_finds_an_owner_for_a_partition_that_is_being_revoked() {
    let mut stage = Stage::new(&[], &[("a", 2)]);
    let mut owns_both = Writer::default();
    owns_both.i16(1);
    owns_both.array(["a"], |writer, name| writer.string(Some(name)));
    owns_both.null_array();
    owns_both.array(["a"], |writer, name| {
        writer.string(Some(name));
        writer.array([0, 1], Writer::i32);
    });
    let subscription = owns_both.buffer.into();
    let kept = Partitions::from_topics([(stage.image.topic("a").unwrap().id, &[0][..])]);
    let assignment = write_assignment(&kept, &subscription, &stage.image);
    let stored = StoredGroup {
        protocol_type: "consumer".into(),
        generation: 5,
        protocol: Some("cooperative".into()),
        leader: Some("c".into()),
        state_since_ms: 0,
        members: vec![StoredMember {
            id: "c".into(),
            subscription,
            assignment,
            ..Default::default()
        }],
    };
    stage.rehearsal.run(|_, turn| turn.write(GroupRecord::Classic(GROUP.into(), Some(stored))));
    // Without topics, the newcomer itself calls for no new target.
    stage.send(join("m", &[])).unwrap();
    assert_eq!(stage.group().target.of("c").len(), 2);
}
