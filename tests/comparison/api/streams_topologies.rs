//! The topologies of streams groups, and their internal topics.

use harness::requests::{delete_topics, grow_topic, text};
use harness::streams::{Part, StreamsMember, pair};
use kafka_protocol::messages::StreamsGroupTopologyDescriptionUpdateRequest;

use super::describe_configs::describe;
use super::streams_group_heartbeat::{GROUP, member, prepare};
use crate::suite::Session;

crate::scenarios![
    refusals,
    epochs,
    internal_topics,
    partition_counts,
    changes_of_topics,
    descriptions
];

fn orders() -> Part {
    Part::reading(&["orders"])
}

fn repartitioned(name: &str, partitions: i32) -> Part {
    Part::reading(&[]).and_repartitioned(name, partitions)
}

fn refusals(session: &mut Session) {
    prepare(session);
    let (mut pattern, mut counted, mut astray) =
        (orders(), orders().with_store("totals"), orders().joined());
    pattern.0.source_topic_regex.push(text("o.*"));
    counted.0.state_changelog_topics[0].partitions = 2;
    astray.0.copartition_groups[0].source_topics.push(1);
    for (label, parts) in [
        ("a pattern", vec![pattern]),
        ("a changelog with a count", vec![counted]),
        ("an internal topic", vec![Part::reading(&["__consumer_offsets"])]),
        ("an unfit name", vec![orders().with_store("a b")]),
        ("no input", vec![Part::reading(&[])]),
        ("no writer", vec![repartitioned("lost", 0)]),
        ("a loop", vec![repartitioned("x", 0).writing("y"), repartitioned("y", 0).writing("x")]),
        ("unworkable: a stray place", vec![astray]),
        ("unworkable: one topic twice", vec![orders(), orders()]),
    ] {
        session.start_streaming(label, StreamsMember::of(label, "m", &parts));
    }
    session.describe_streams("not created", "a loop");
}

fn epochs(session: &mut Session) {
    prepare(session);
    let in_epoch = |mut member: StreamsMember, epoch| {
        member.topology().epoch = epoch;
        member
    };
    let other = |id| StreamsMember::of(GROUP, id, &[orders()]);
    let mut first = session.start_streaming("the first", in_epoch(member("m"), 5));
    session.start_streaming("another topology", in_epoch(other("n"), 5));
    session.start_streaming("a newer one", in_epoch(other("n"), 6));
    session.start_streaming("the same, in a newer epoch", in_epoch(member("n"), 6));
    let mut stale = session.start_streaming("an older one", in_epoch(other("n"), 4));
    session.settle_tasks("one is stale", &mut [&mut first, &mut stale]);
    for member in [first, stale] {
        session.stream("it leaves", &mut member.in_epoch(-1));
    }
    session.start_streaming("a newer one in an empty group", in_epoch(other("n"), 6));
}

fn internal_topics(session: &mut Session) {
    const TOPIC_RESOURCE: i8 = 2;
    prepare(session);
    session.create("owners", 3, &[]);
    let parts = [
        orders().writing("by-owner").writing("left"),
        Part::reading(&["owners"])
            .and_repartitioned("by-owner", 0)
            .joined()
            .with_store("joins")
            .writing("right"),
        repartitioned("left", 0).and_repartitioned("right", 0).joined().writing("last"),
        repartitioned("last", 0).with_store("totals-again"),
    ];
    let mut member = session.start_streaming("none exists", StreamsMember::of(GROUP, "m", &parts));
    session.describe_streams("not ready", GROUP);
    // Apart, because Kafka would give `left` and `right` this count too.
    let parts = [orders().writing("fixed"), repartitioned("fixed", 5).with_store("counts")];
    let mut fixed =
        session.start_streaming("a fixed count", StreamsMember::of("fixed", "m", &parts));
    let names = ["by-owner", "fixed", "left", "right", "last", "joins", "counts", "totals-again"];
    session.await_topics(&names);
    session.list_topics();
    let topics = names.map(|name| (TOPIC_RESOURCE, name));
    session.ask("their settings", &describe(&topics, &["cleanup.policy", "retention.ms"]));
    session.settle_tasks("ready", &mut [&mut member]);
    session.settle_tasks("a fixed count", &mut [&mut fixed]);

    let mut unfit = orders().with_store("unfit");
    unfit.0.state_changelog_topics[0].topic_configs.push(pair("no.such.setting", "1"));
    let mut member =
        session.start_streaming("an unfit setting", StreamsMember::of("unfit", "m", &[unfit]));
    session.settle_tasks("never created", &mut [&mut member]);
}

fn partition_counts(session: &mut Session) {
    prepare(session);
    session.create("owners", 3, &[]);
    let both = || Part::reading(&["orders", "owners"]);
    let fixed = || repartitioned("three", 3).and_repartitioned("four", 4);
    for (label, parts) in [
        ("unequal, and not joined", vec![both()]),
        ("unequal, and joined", vec![both().joined()]),
        ("a short changelog", vec![both().with_store("totals")]),
        ("a long repartition topic", vec![orders().writing("owners"), repartitioned("owners", 0)]),
        ("joined to a fixed count", vec![orders().and_repartitioned("three", 3).joined()]),
        ("two fixed counts", vec![fixed().joined()]),
        ("a missing source too", vec![both().joined(), Part::reading(&["missing"])]),
    ] {
        session.start_streaming(label, StreamsMember::of(label, "m", &parts));
        session.describe_streams(label, label);
    }
}

fn changes_of_topics(session: &mut Session) {
    session.start_group_coordinator();
    let mut member = session.start_streaming("a missing source", member("m"));
    session.create("orders", 2, &[]);
    session.stream("a missing changelog", &mut member);
    session.await_topics(&["totals"]);
    session.settle_tasks("both exist", &mut [&mut member]);
    for name in ["orders", "totals"] {
        session.ask("one more partition", &grow_topic(name, 3));
        session.settle_tasks(&format!("{name} has grown"), &mut [&mut member]);
    }
    session.ask_at(5, "deleting the source", &delete_topics(["orders"]));
    session.settle_tasks("deleted", &mut [&mut member]);
}

fn descriptions(session: &mut Session) {
    prepare(session);
    session.start_streaming("a member", member("m"));
    for (group, member) in [(GROUP, "m"), (GROUP, "x"), ("missing", "m"), ("", "")] {
        let request = StreamsGroupTopologyDescriptionUpdateRequest::default();
        let request = request.with_group_id(text(group).into()).with_member_id(text(member));
        session.ask_at_each(&format!("{member:?} of {group:?}"), &request);
    }
}
