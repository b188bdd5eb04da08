//! Streams groups as the other APIs see them.

use harness::classic::{ClassicMember, describe_groups};
use harness::requests::{text, topic_name};
use harness::streams::{Part, StreamsMember, describe_streams_groups, pair};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    DeleteGroupsRequest, ListGroupsRequest, OffsetDeleteRequest, OffsetFetchRequest,
};

use super::consumer_groups::compare_records;
use super::offset_commit::commit;
use super::streams_group_heartbeat::{GROUP, member, prepare, with_settings};
use super::txn_offset_commit;
use crate::suite::{Consumer, Session};

crate::scenarios![descriptions, commits_and_fetches, administration, other_protocols, records];

fn deletion() -> DeleteGroupsRequest {
    DeleteGroupsRequest::default().with_groups_names(vec![text(GROUP).into()])
}

fn descriptions(session: &mut Session) {
    session.ask_at_each("before there is a coordinator", &describe_streams_groups(&[GROUP]));
    prepare(session);
    session.lead(ClassicMember::of("classic"));
    session.start_streaming("a member", member("m").instance("i").endpoint(1));
    session.start_streaming(
        "not ready",
        StreamsMember::of("idle", "m", &[Part::reading(&["missing"])]),
    );
    let request = describe_streams_groups(&[GROUP, "idle", "missing", "", "classic"]);
    session.ask_at_each("all sorts", &request);
    session.ask("with descriptions", &request.clone().with_include_topology_description(true));
    session.ask_at_each("with operations", &request.with_include_authorized_operations(true));
    session.ask("one group twice", &describe_streams_groups(&[GROUP, GROUP]));
    session.ask_at_each("by the classic API", &describe_groups(&[GROUP]));
    session.describe_consumers("as a consumer group", GROUP);
    let list = ListGroupsRequest::default;
    session.ask_at_each("both kinds", &list());
    session.ask("one kind", &list().with_types_filter(vec![text("Streams")]));
    for state in ["stable", "not_ready", "NotReady"] {
        session.ask(state, &list().with_states_filter(vec![text(state)]));
    }
}

fn commits_and_fetches(session: &mut Session) {
    prepare(session);
    session.start_transaction_coordinator();
    let producer = session.transactor("streaming");
    let mut first = session.start_streaming("the first", member("m"));
    let mut second = session.start_streaming("the second", member("n"));
    session.stream("it must give up one", &mut first);
    let client = ClassicMember::of(GROUP);
    let request = commit(session, &client.with_id("m").in_generation(2), &[("orders", &[(1, 1)])]);
    session.ask_at_each("before it gives it up", &request);
    session.settle_tasks("two members", &mut [&mut first, &mut second]);
    for (id, epoch) in
        [("m", 3), ("m", 2), ("m", 1), ("m", 4), ("m", -1), ("n", 2), ("x", 3), ("", -1)]
    {
        for topic in
            [("orders", &[(0, 5)][..]), ("orders", &[(0, 6), (1, 7)]), ("totals", &[(0, 8)])]
        {
            let committer = client.with_id(id).in_generation(epoch);
            let label = format!("{id:?} in epoch {epoch}: {topic:?}");
            session.ask_from(8, &label, &commit(session, &committer, &[topic]));
            session.ask_from(
                5,
                &label,
                &txn_offset_commit::request(session, &producer, &committer, &[topic]),
            );
        }
        let group = OffsetFetchRequestGroup::default()
            .with_group_id(client.group.clone())
            .with_member_id(Some(text(id)))
            .with_member_epoch(epoch);
        let request = OffsetFetchRequest::default().with_groups(vec![group.with_topics(None)]);
        session.ask_from(9, &format!("{id:?} in epoch {epoch}"), &request);
    }
    session.ask("committing", &producer.end(true));
    session.await_markers(&producer);
    session.read_offsets("by no member", &client);
}

fn administration(session: &mut Session) {
    prepare(session);
    let client = ClassicMember::of(GROUP);
    let offsets = commit(session, &client, &[("orders", &[(0, 1)]), ("totals", &[(0, 2)])]);
    session.ask("before there are members", &offsets);
    let member = session.start_streaming("a member", member("m").instance("i"));
    let topics = ["orders", "totals"].map(|name| {
        let topic = OffsetDeleteRequestTopic::default().with_name(topic_name(name));
        topic.with_partitions(vec![OffsetDeleteRequestPartition::default()])
    });
    let request = OffsetDeleteRequest::default().with_group_id(client.group.clone());
    let request = request.with_topics(topics.into());
    session.ask("one is read", &request);
    session.read_offsets("the one that is read", &client);
    session.ask("it has a member", &deletion());
    session.ask("no operator can remove it", &client.clone().instance("i").leave());
    session.stream("it leaves", &mut member.in_epoch(-1));
    session.ask("an empty group", &request);
    session.ask("an empty group", &offsets);
    session.ask("an empty group", &ListGroupsRequest::default());
    session.ask("an empty group", &deletion());
    session.describe_streams("deleted", GROUP);
    session.read_offsets("deleted", &client);
}

fn other_protocols(session: &mut Session) {
    prepare(session);
    let classic = session.lead(ClassicMember::of(GROUP));
    session.ask("as a classic group", &commit(session, &classic, &[("orders", &[(0, 1)])]));
    session.start_streaming("while a classic member is there", member("m"));
    session.ask("it leaves", &classic.leave());
    let streaming = session.start_streaming("an empty classic group", member("m"));
    session.read_offsets("as a streams group", &classic);
    let stranger = ClassicMember::of(GROUP).with_id("m");
    session.ask_at_each("into a streams group", &ClassicMember::of(GROUP).join());
    session.ask("into a streams group", &stranger.sync(&[]));
    session.ask("into a streams group", &stranger.heartbeat());
    session.enter("into a streams group", Consumer::of(GROUP, "c"));
    session.stream("it leaves", &mut streaming.in_epoch(-1));
    session.enter("into an empty streams group", Consumer::of(GROUP, "c"));
    let classic = session.lead(ClassicMember::of(GROUP));
    session.read_offsets("a classic group again", &classic);
    session.describe_streams("a classic group again", GROUP);
    let consumer = session.enter("a consumer", Consumer::of("readers", "c"));
    session.beat("it leaves", &mut consumer.in_epoch(-1));
    session.start_streaming("into an empty consumer group", StreamsMember::of("readers", "m", &[]));
}

fn records(session: &mut Session) {
    prepare(session);
    session.create("by-owner", 2, &[]);
    let part = Part::reading(&["orders"]).writing("by-owner").and_repartitioned("by-owner", 0);
    let parts = [part.joined().with_store("totals")];
    let member = |id| StreamsMember::of(GROUP, id, &parts);
    let settings =
        [("streams.num.standby.replicas", "1"), ("streams.rack.aware.assignment.tags", "zone")];
    with_settings(session, &settings, |session| {
        let mut first = member("m").instance("i").endpoint(40_000);
        (first.next.rack_id, first.next.client_tags) =
            (Some(text("north")), Some(vec![pair("zone", "a")]));
        session.stream("the first", &mut first);
        let mut second = session.start_streaming("the second", member("n"));
        session.stream("it must give up one", &mut first);
        compare_records(session, "while it gives it up");
        session.settle_tasks("two members", &mut [&mut first, &mut second]);
        session.stream("away", &mut first.in_epoch(-2));
        compare_records(session, "with a member away");
        session.stream("it leaves", &mut second.in_epoch(-1));
        session.stream("it leaves", &mut first.in_epoch(-1));
        compare_records(session, "empty");
    });
    session.ask("deleting it", &deletion());
    compare_records(session, "deleted");
}
