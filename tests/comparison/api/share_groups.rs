//! The membership of share groups, and what the APIs of other groups make of them.

use harness::classic::{ClassicMember, describe_groups};
use harness::requests::{delete_topics, grow_topic, text, topic_name};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::*;

use super::incremental_alter_configs::{DELETE, SET, alter};
use crate::suite::{Consumer, Queue, Session, describe_consumer_groups};

crate::scenarios![members, refusals, topics_come_and_go, spread, beside_other_groups];

const WORKERS: Queue = Queue("workers");

fn members(session: &mut Session) {
    session.start_share_coordinators();
    session.create("jobs", 1, &[]);
    session.ask("no such group", &WORKERS.describe());
    let mut first = WORKERS.joining("first", &["jobs"]).with_rack_id(Some(text("north")));
    session.share_beat_for_states(&mut first, 1);
    session.share_beat("nothing new", &mut first);
    let mut second = WORKERS.joining("second", &["jobs", "missing"]);
    session.share_beat("a second member", &mut second);
    session.ask("one is behind", &WORKERS.describe().with_include_authorized_operations(true));
    let behind = first.clone();
    session.share_beat("catching up", &mut first);
    session.ask("after a lost reply", &behind);
    session.ask("an epoch long past", &first.clone().with_member_epoch(1));
    session.ask("an epoch to come", &first.clone().with_member_epoch(99));
    let full = WORKERS.joining("first", &["jobs"]);
    session.ask("with its topics", &full.clone().with_member_epoch(first.member_epoch));
    session.ask("joining again", &full);

    let settings = (32, WORKERS.0);
    session
        .ask("its own", &alter(&[settings], &[(SET, "share.heartbeat.interval.ms", Some("7000"))]));
    session.share_beat("the group's interval", &mut first);
    session.ask("none", &alter(&[settings], &[(DELETE, "share.heartbeat.interval.ms", None)]));

    second.subscribed_topic_names = Some(Vec::new());
    session.share_beat("no topics any more", &mut second);
    for id in ["third", "fourth", "one too many"] {
        session.ask(id, &WORKERS.joining(id, &["jobs"]));
    }
    session.ask("four members", &WORKERS.describe());
    session.ask("it has members", &WORKERS.delete());
    for id in ["first", "second", "third", "fourth", "fourth"] {
        session.ask("leaving", &first.clone().with_member_id(text(id)).with_member_epoch(-1));
    }
    session.ask("empty", &WORKERS.describe());
    session.ask("empty", &WORKERS.delete());
    session.ask("deleted", &WORKERS.describe());
    session.share_beat_for_states(&mut WORKERS.joining("anew", &["jobs"]), 1);
}

fn refusals(session: &mut Session) {
    let member = WORKERS.joining("first", &["missing"]);
    session.start_share_coordinators();
    for (label, request) in [
        ("no member id", member.clone().with_member_id(text(""))),
        ("a long member id", member.clone().with_member_id(text(&"m".repeat(37)))),
        ("no group id", member.clone().with_group_id(Queue(" ").id())),
        ("an empty rack", member.clone().with_rack_id(Some(text("")))),
        ("no topics", WORKERS.joining("first", &[])),
        ("null topics", member.clone().with_subscribed_topic_names(None)),
        ("away", member.clone().with_member_epoch(-2)),
        ("no such group", member.clone().with_member_epoch(1)),
        ("leaving no such group", member.clone().with_member_epoch(-1)),
        ("a topic that does not exist", member.clone()),
        ("a stranger", member.clone().with_member_id(text("stranger")).with_member_epoch(2)),
    ] {
        session.ask(label, &request);
    }
    let ids = ["", "workers", "missing"].map(|id| Queue(id).id());
    session.ask("several", &WORKERS.describe().with_group_ids(ids.into()));
    session.ask("none", &WORKERS.describe().with_group_ids(Vec::new()));
}

fn topics_come_and_go(session: &mut Session) {
    session.start_share_coordinators();
    let mut member = WORKERS.joining("first", &["jobs", "chores"]);
    session.share_beat("neither exists", &mut member);
    session.create("jobs", 1, &[]);
    session.share_beat_for_states(&mut member, 1);
    session.ask("growing", &grow_topic("jobs", 3));
    session.share_beat_for_states(&mut member, 3);
    session.create("chores", 1, &[]);
    session.share_beat_for_states(&mut member, 4);
    session.ask("both", &WORKERS.describe());
    session.ask_at(5, "one goes", &delete_topics(["jobs"]));
    session.await_share_states(WORKERS, 1);
    session.share_beat("one is gone", &mut member);
    session.ask("one is gone", &WORKERS.offsets(None));
}

/// Who gets which partition is the assignor's choice, so only the numbers are compared.
fn spread(session: &mut Session) {
    session.start_share_coordinators();
    session.create("jobs", 3, &[]);
    session.share_beat_for_states(&mut WORKERS.joining("a", &["jobs"]), 3);
    let ids = ["a", "b", "c", "d"];
    for count in 2..=ids.len() {
        for id in ids[..count].iter().rev() {
            session.side().call(1, &WORKERS.joining(id, &["jobs"])).unwrap();
        }
        let group = session.side().call(1, &WORKERS.describe()).unwrap().groups.remove(0);
        let (mut loads, mut readers) = (Vec::new(), [0; 3]);
        for member in group.members {
            let partitions = &member.assignment.topic_partitions[0].partitions;
            loads.push(partitions.len());
            partitions.iter().for_each(|&index| readers[index as usize] += 1);
        }
        loads.sort();
        session.observe(&format!("{count} members"), (loads, readers));
    }
}

fn beside_other_groups(session: &mut Session) {
    session.start_share_coordinators();
    session.create("jobs", 1, &[]);
    session.ask_at(9, "an empty classic group", &ClassicMember::of("old").commit("jobs", [(0, 1)]));
    session.enter("a consumer group", Consumer::of("modern", "first").topics(&["jobs"]));
    for other in [Queue("old"), Queue("modern")] {
        session.ask(other.0, &other.joining("first", &["jobs"]));
        session.ask(other.0, &other.describe());
        session.ask(other.0, &other.offsets(None));
        session.ask(other.0, &other.reset(&[("jobs", &[(0, 0)])]));
        session.ask(other.0, &other.forget(&["jobs"]));
    }
    let mut member = WORKERS.joining("first", &["jobs"]);
    session.share_beat_for_states(&mut member, 1);
    ask_as_other_groups(session, "a share group");
    session.ask("leaving", &member.with_member_epoch(-1));
    ask_as_other_groups(session, "an empty share group");
    session.ask("it is still one", &WORKERS.describe());
}

fn ask_as_other_groups(session: &mut Session, label: &str) {
    session.ask_at_each(label, &ListGroupsRequest::default());
    session.ask(label, &ListGroupsRequest::default().with_types_filter(vec![text("Share")]));
    session.ask(label, &ListGroupsRequest::default().with_states_filter(vec![text("stable")]));
    session.ask_at_each(label, &describe_groups(&[WORKERS.0]));
    session.ask(label, &describe_consumer_groups(&[WORKERS.0]));
    session.enter(label, Consumer::of(WORKERS.0, "other"));
    let classic = ClassicMember::of(WORKERS.0);
    session.ask(label, &classic.join());
    let named = classic.with_id("first").in_generation(3);
    session.ask(label, &named.sync(&[]));
    session.ask(label, &named.heartbeat());
    session.ask(label, &named.leave());
    for version in [8, 9] {
        session.ask_at(version, label, &classic.commit("jobs", [(0, 1)]));
        session.ask_at(version, label, &named.commit("jobs", [(0, 1)]));
    }
    session.read_offsets(label, &classic);
    let topic = OffsetDeleteRequestTopic::default().with_name(topic_name("jobs"));
    let topics = vec![topic.with_partitions(vec![OffsetDeleteRequestPartition::default()])];
    session.ask(
        label,
        &OffsetDeleteRequest::default().with_group_id(WORKERS.id()).with_topics(topics),
    );
}
