//! Timeouts, limits and policies, which need a clock or settings of their own.

use kafka_protocol::ResponseError::*;

use super::clients::Consumer;
use super::*;
use crate::config::Settings;
use crate::types::limits::{
    MAX_GROUP_TEXT_BYTES, MAX_MATCHES_PER_GROUP, MAX_PATTERNS_PER_GROUP, MAX_SCANS_PER_COORDINATOR,
};

fn count(reply: Result<ConsumerGroupHeartbeatResponse, ResponseError>) -> Option<usize> {
    assigned(&reply.unwrap()).map(|partitions| partitions.len())
}

fn members(stage: &Stage) -> Vec<&str> {
    stage.group().members.keys().map(|id| &**id).collect()
}

#[test]
fn a_silent_member_goes_after_its_group_s_session_timeout_also_on_a_new_coordinator() {
    let mut stage = Stage::new(&[], &[("a", 2)]);
    let own =
        [("consumer.session.timeout.ms", "50000"), ("consumer.heartbeat.interval.ms", "99000")];
    let settings = Settings::from(own.map(|(name, value)| (name.into(), value.into())));
    stage.publish(Record::GroupSettings { group: GROUP.into(), settings });
    assert_eq!(stage.send(join("m", &["a"])).unwrap().heartbeat_interval_ms, 15_000);
    stage.wait_ms(49_999);
    stage.reload();
    stage.wait_ms(49_999);
    assert_eq!(members(&stage), ["m"]);
    stage.wait_ms(1);
    assert_eq!(stage.group().progress(), "Empty");
    assert_eq!(stage.send(beat("m", 2)).unwrap_err(), UnknownMemberId);
}

#[test]
fn a_member_that_missed_its_assignment_is_sent_it_again() {
    let mut stage = Stage::new(&[], &[("a", 2)]);
    stage.send(join("m", &["a"])).unwrap();
    assert_eq!(count(stage.send(beat("m", 2))), None);
    assert_eq!(count(stage.send(beat("m", 2).with_topic_partitions(Some(vec![])))), Some(2));
}

#[test]
fn a_member_that_keeps_what_it_must_give_up_goes_after_its_rebalance_timeout() {
    let mut stage = Stage::new(&[], &[("a", 2)]);
    stage.send(join("m", &["a"])).unwrap();
    stage.send(join("n", &["a"])).unwrap();
    assert_eq!(count(stage.send(beat("m", 2))), Some(1));
    stage.wait_ms(REBALANCE_TIMEOUT_MS as u64 - 1);
    let written = stage.rehearsal.log_length();
    assert_eq!((count(stage.send(beat("m", 2))), count(stage.send(beat("n", 3)))), (None, None));
    assert_eq!(stage.rehearsal.log_length(), written, "waiting costs no records");
    stage.rehearsal.refusal = Some(CoordinatorNotAvailable);
    stage.wait_ms(1);
    assert_eq!(members(&stage), ["m", "n"]);
    stage.rehearsal.refusal = None;
    stage.wait_ms(1_000);
    assert_eq!(count(stage.send(beat("n", 3))), Some(2));
}

#[test]
fn a_static_member_s_partitions_wait_for_it_until_its_session_ends() {
    let mut stage = Stage::new(&[], &[("a", 2)]);
    let instance = || Some("i".into());
    stage.send(join("m", &["a"]).with_instance_id(instance())).unwrap();
    stage.send(beat("m", -2).with_instance_id(instance())).unwrap();
    stage.wait_ms(44_000);
    assert_eq!(count(stage.send(join("n", &["a"]).with_instance_id(instance()))), Some(2));
    stage.send(beat("n", -2).with_instance_id(instance())).unwrap();
    stage.wait_ms(44_000);
    assert_eq!((members(&stage), stage.group().epoch), (vec!["n"], 2));
    stage.wait_ms(1_000);
    assert_eq!(stage.rehearsal.machine.consumer.bytes(), GROUP.len());
}

#[test]
fn joins_within_the_assignment_interval_share_one_target() {
    let mut stage = Stage::new(&[("group.consumer.assignment.interval.ms", "1000")], &[("a", 3)]);
    for member in ["m", "n", "o"] {
        assert_eq!(stage.send(join(member, &["a"])).unwrap().member_epoch, 2);
    }
    stage.wait_ms(999);
    assert_eq!((count(stage.send(beat("m", 2))), stage.group().progress()), (None, "Assigning"));
    stage.wait_ms(1);
    assert_eq!((count(stage.send(beat("m", 2))), stage.group().target.epoch), (Some(1), 4));
}

#[test]
fn a_pattern_is_matched_against_many_topics_over_several_turns() {
    let mut stage = Stage::new(&[], &[]);
    (0..300).for_each(|number| stage.grow(&format!("{number:0>100}"), 1));
    let request = join("m", &[]).with_subscribed_topic_regex(Some(".*7".into()));
    assert_eq!(count(stage.send(request)), Some(0));
    stage.wait_ms(0);
    assert_eq!(count(stage.send(beat("m", 2))), Some(30));
    let written = stage.rehearsal.log_length();
    stage.grow("other", 1);
    stage.send(beat("m", 3)).unwrap();
    stage.wait_ms(0);
    assert_eq!(stage.rehearsal.log_length(), written);
    assert_eq!(stage.group().own.scanned[".*7"], stage.image.topics_digest());
}

#[test]
fn groups_take_turns_at_matching() {
    let mut stage = Stage::new(&[], &[]);
    (0..100).for_each(|number| stage.grow(&format!("{number:0>200}"), 1));
    for group in 0..20 {
        let request = join("m", &[]).with_group_id(on_wire(&group.to_string()).into());
        stage.send(request.with_subscribed_topic_regex(Some(".*7".into()))).unwrap();
    }
    assert_eq!(stage.rehearsal.machine.scans.len(), MAX_SCANS_PER_COORDINATOR);
    stage.wait_ms(1_000);
    let mut groups = stage.rehearsal.machine.consumer.groups.values();
    assert!(groups.all(|group| group.own.subscriptions.matches(".*7").unwrap().topics.len() == 10));
}

#[test]
fn what_exceeds_a_limit_is_refused_and_leaves_nothing_behind() {
    let mut stage = Stage::new(&[("group.consumer.max.size", "2")], &[("a", 2)]);
    let long = "x".repeat(MAX_GROUP_TEXT_BYTES + 1);
    assert_eq!(stage.send(join(&long, &["a"])).unwrap_err(), InvalidRequest);
    assert_eq!(stage.send(join("m", &[&long])).unwrap_err(), InvalidRequest);
    let names = Vec::from_iter((0..40).map(|cut| &long[cut + 1..]));
    assert_eq!(stage.send(join("m", &names)).unwrap_err(), MessageTooLarge);
    assert_eq!(stage.rehearsal.log_length(), 0);
    for member in [&long[1..], "n", "n"] {
        stage.send(join(member, &["a"])).unwrap();
    }
    assert_eq!(stage.send(join("o", &["a"])).unwrap_err(), GroupMaxSizeReached);
    stage.reload();
}

#[test]
fn patterns_and_memory_are_bounded() {
    let mut stage = Stage::new(&[("group.consumer.assignment.interval.ms", "1000")], &[]);
    let mut subscribe =
        |text: String| stage.send(join(&text, &[]).with_subscribed_topic_regex(Some(text.into())));
    assert!((0..MAX_PATTERNS_PER_GROUP).all(|number| subscribe(number.to_string()).is_ok()));
    assert_eq!(subscribe("more".into()).unwrap_err(), GroupMaxSizeReached);
    stage.rehearsal.share_bytes = stage.rehearsal.machine.consumer.bytes();
    assert_eq!(stage.send(join("new", &[])).unwrap_err(), GroupMaxSizeReached);
    assert_eq!(stage.send(join("7", &["more"])).unwrap_err(), GroupMaxSizeReached);
    assert!(stage.send(join("7", &[])).is_ok() && stage.send(beat("7", -1)).is_ok());
}

#[test]
fn partitions_without_room_are_not_assigned_and_those_of_a_leaver_always_are() {
    let mut stage = Stage::new(&[], &[("a", 2), ("wide", 1_000)]);
    stage.rehearsal.share_bytes = 100_000;
    assert_eq!(stage.send(join("m", &["wide"])).unwrap_err(), GroupMaxSizeReached);
    assert!(members(&stage).is_empty());
    let epoch = stage.send(join("m", &["a"])).unwrap().member_epoch;
    stage.grow("a", 1_000);
    assert_eq!(count(stage.send(beat("m", epoch))), None);
    assert_eq!(stage.group().progress(), "Assigning");

    stage.rehearsal.share_bytes = 1 << 20;
    let epoch = stage.send(join("n", &["a"])).unwrap().member_epoch;
    stage.rehearsal.share_bytes = 0;
    stage.send(beat("m", -1)).unwrap();
    assert_eq!(count(stage.send(beat("n", epoch))), Some(1_002));
}

#[test]
fn a_static_member_cannot_join_under_the_id_of_another() {
    let mut stage = Stage::new(&[], &[("a", 2)]);
    let instance = |id: &str| Some(on_wire(id));
    stage.send(join("m", &["a"])).unwrap();
    stage.send(join("n", &["a"]).with_instance_id(instance("away"))).unwrap();
    stage.send(beat("n", -2).with_instance_id(instance("away"))).unwrap();
    let written = stage.rehearsal.log_length();
    for (member, id) in [("m", "away"), ("m", "new"), ("n", "new")] {
        let request = join(member, &["a"]).with_instance_id(instance(id));
        assert_eq!(stage.send(request).unwrap_err(), FencedInstanceId);
    }
    assert_eq!(stage.rehearsal.log_length(), written);
    stage.send(join("n", &["a"]).with_instance_id(instance("away"))).unwrap();
}

#[test]
fn the_migration_policy_decides_in_which_directions_a_live_group_moves() {
    for (policy, kinds) in [
        ("bidirectional", ["consumer", "classic", "classic"]),
        ("upgrade", ["consumer", "consumer", "consumer"]),
        ("downgrade", ["classic", "classic", "classic"]),
        ("disabled", ["classic", "classic", "consumer"]),
    ] {
        let new_stage = || Stage::new(&[("group.consumer.migration.policy", policy)], &[("a", 2)]);
        let kind =
            |stage: &Stage| stage.rehearsal.machine.group(GROUP).unwrap().listing().group_type;
        let add_classic = |stage: &mut Stage| {
            let mut classic =
                Consumer { is_classic: true, topics: vec!["a"], ..Consumer::default() };
            for _ in 0..10 {
                classic.act(stage, None);
                stage.wait_ms(1_000);
            }
        };
        let (mut first_classic, mut first_consumer) = (new_stage(), new_stage());
        add_classic(&mut first_classic);
        drop(first_classic.send(join("m", &["a"])));
        let after_join = kind(&first_classic);
        drop(first_classic.send(beat("m", -1)));
        first_consumer.send(join("m", &["a"])).unwrap();
        add_classic(&mut first_consumer);
        assert_eq!(members(&first_consumer).len(), if policy == "disabled" { 1 } else { 2 });
        first_consumer.send(beat("m", -1)).unwrap();
        assert_eq!([after_join, kind(&first_classic), kind(&first_consumer)], kinds, "{policy}");
    }
}

#[test]
fn a_group_s_id_is_weighed_until_the_group_is_deleted() {
    let mut stage = Stage::new(&[], &[]);
    let id = "g".repeat(MAX_GROUP_TEXT_BYTES);
    let weight = |stage: &Stage| stage.rehearsal.machine.consumer.bytes();
    stage.send(join("m", &["a"]).with_group_id(on_wire(&id).into())).unwrap();
    assert!(weight(&stage) > 2 * id.len());
    stage.send(beat("m", -1).with_group_id(on_wire(&id).into())).unwrap();
    stage.reload();
    assert_eq!(weight(&stage), id.len());
    stage.rehearsal.run(|groups, turn| groups.delete_group(turn, &id)).unwrap();
    assert_eq!(weight(&stage), 0);
}

#[test]
fn the_matches_of_different_subscriptions_are_bounded() {
    const TOPICS: usize = 1_000;
    let mut stage = Stage::new(&[("group.consumer.assignment.interval.ms", "1000")], &[]);
    (0..TOPICS).for_each(|number| stage.grow(&number.to_string(), 1));
    let subscribe = |stage: &mut Stage, member: &str, name: &str| {
        let request = join(member, &[name]).with_subscribed_topic_regex(Some(".*".into()));
        let error = stage.send(request).err();
        stage.wait_ms(0);
        error
    };
    for name in (0..MAX_MATCHES_PER_GROUP / TOPICS).map(|number| format!("m{number}")) {
        assert_eq!(subscribe(&mut stage, &name, &name), None);
    }
    assert_eq!(subscribe(&mut stage, "new", "new"), Some(GroupMaxSizeReached));
    assert_eq!(subscribe(&mut stage, "m1", "changed"), None);
    stage.grow("more", 1);
    assert_eq!(subscribe(&mut stage, "twin", "m0"), None);
    assert_eq!(stage.group().own.subscriptions.matches(".*").unwrap().topics.len(), TOPICS);
    stage.reload();
    stage.send(beat("m1", -1)).unwrap();
    stage.wait_ms(0);
    assert_eq!(stage.group().own.subscriptions.matches(".*").unwrap().topics.len(), TOPICS + 1);
}

#[test]
fn a_static_member_restarts_in_a_full_group() {
    let mut stage = Stage::new(&[("group.consumer.max.size", "1")], &[("a", 2)]);
    let instance = || Some("i".into());
    stage.send(join("m", &["a"]).with_instance_id(instance())).unwrap();
    stage.send(beat("m", -2).with_instance_id(instance())).unwrap();
    assert_eq!(count(stage.send(join("n", &["a"]).with_instance_id(instance()))), Some(2));
}
