//! Consumer groups as the other APIs see them.

use std::collections::BTreeMap;

use harness::classic::{ClassicMember, describe_groups};
use harness::requests::{text, topic_name};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    DeleteGroupsRequest, ListGroupsRequest, OffsetDeleteRequest, OffsetFetchRequest,
};

use super::consumer_group_heartbeat::prepare;
use super::offset_commit::commit;
use crate::suite::{Consumer, INTERNAL_PARTITIONS, Session, describe_consumer_groups};

crate::scenarios![descriptions, commits_and_fetches, administration, records];

fn descriptions(session: &mut Session) {
    session.ask_at_each("before there is a coordinator", &describe_consumer_groups(&["readers"]));
    prepare(session);
    session.lead(ClassicMember::of("classic"));
    session.enter("a member", Consumer::of("readers", "m").instance("i"));
    let request = describe_consumer_groups(&["readers", "missing", "", "classic"]);
    session.ask_at_each("all sorts", &request);
    session.ask_at_each("with operations", &request.with_include_authorized_operations(true));
    session.ask("one group twice", &describe_consumer_groups(&["readers", "readers"]));
    session.ask_at_each("none", &describe_consumer_groups(&[]));
    session.ask_at_each("by the classic API", &describe_groups(&["readers"]));
    session.ask_at_each("both kinds", &ListGroupsRequest::default());
    session
        .ask("one kind", &ListGroupsRequest::default().with_types_filter(vec![text("Consumer")]));
}

fn commits_and_fetches(session: &mut Session) {
    prepare(session);
    let mut first = session.enter("the first", Consumer::of("readers", "m"));
    let mut second = session.enter("the second", Consumer::of("readers", "n"));
    session.beat("it must give up half", &mut first);
    let client = ClassicMember::of("readers");
    let request = commit(session, &client.with_id("m").in_generation(2), &[("orders", &[(3, 1)])]);
    session.ask_at_each("before it gives them up", &request);
    session.reconcile("two members", &mut [&mut first, &mut second]);
    for (id, epoch) in
        [("m", 3), ("m", 2), ("m", 1), ("m", 4), ("m", -1), ("n", 2), ("x", 3), ("", -1)]
    {
        for offsets in [&[(0, 5)][..], &[(3, 6)], &[(0, 7), (3, 8)]] {
            let committer = client.with_id(id).in_generation(epoch);
            let request = commit(session, &committer, &[("orders", offsets)]);
            session.ask_from(8, &format!("{id:?} in epoch {epoch}: {offsets:?}"), &request);
        }
        let group = OffsetFetchRequestGroup::default()
            .with_group_id(client.group.clone())
            .with_member_id(Some(text(id)))
            .with_member_epoch(epoch);
        let request = OffsetFetchRequest::default().with_groups(vec![group.with_topics(None)]);
        session.ask_from(9, &format!("{id:?} in epoch {epoch}"), &request);
    }
    session.read_offsets("by no member", &client);
}

fn administration(session: &mut Session) {
    prepare(session);
    session.create("refunds", 1, &[]);
    let client = ClassicMember::of("readers");
    let offsets = commit(session, &client, &[("orders", &[(0, 1)]), ("refunds", &[(0, 2)])]);
    session.ask("before there are members", &offsets);
    session.enter("a member", Consumer::of("readers", "m").instance("i"));
    let topics = ["orders", "refunds"].map(|name| {
        let topic = OffsetDeleteRequestTopic::default().with_name(topic_name(name));
        topic.with_partitions(vec![OffsetDeleteRequestPartition::default()])
    });
    let request = OffsetDeleteRequest::default().with_group_id(client.group.clone());
    session.ask("one is subscribed", &request.with_topics(topics.into()));
    session.read_offsets("the subscribed one", &client);
    let deletion = DeleteGroupsRequest::default().with_groups_names(vec![client.group.clone()]);
    session.ask("it has a member", &deletion);
    for label in ["an operator removes it", "it is gone"] {
        session.ask(label, &client.clone().instance("i").leave());
    }
    session.ask("an empty group", &offsets);
    session.ask("an empty group", &ListGroupsRequest::default());
    session.ask("an empty group", &deletion);
    session.describe_consumers("deleted", "readers");
    session.read_offsets("deleted", &client);
}

/// Compares the last record of each key, byte for byte.
pub fn compare_records(session: &mut Session, label: &str) {
    let topic_id = session.topic_id("orders");
    let mut latest = BTreeMap::new();
    for partition in 0..INTERNAL_PARTITIONS {
        let batches = session.side().consume("__consumer_offsets", partition, 0).unwrap();
        for record in batches.into_iter().flat_map(|batch| batch.records) {
            let key = record.key.unwrap();
            // Kafka still deletes a kind of record that it no longer writes.
            if key[1] == 4 && record.value.is_none() {
                continue;
            }
            let value = record.value.map(|value| {
                // These hold a hash or a time, whose bytes are each broker's own.
                let mut known = value.to_vec();
                known.drain(match key[1] {
                    3 | 6 | 20 if value.len() > 8 => value.len() - 8..value.len(),
                    16 => value.len() - 17..value.len(),
                    17 => 6..14,
                    _ => 0..0,
                });
                let known = known.escape_ascii().to_string();
                known.replace(&topic_id.as_bytes().escape_ascii().to_string(), "(orders)")
            });
            latest.insert(key.escape_ascii().to_string(), value);
        }
    }
    assert!(!latest.is_empty());
    session.observe(label, Vec::from_iter(latest));
}

fn records(session: &mut Session) {
    prepare(session);
    let mut first = Consumer::of("readers", "m").instance("i");
    (first.next.rack_id, first.next.server_assignor) = (Some(text("north")), Some(text("range")));
    session.beat("the first", &mut first);
    let mut classic = ClassicMember::of("readers").with_id("n");
    session.join("a classic member", &mut classic);
    session.beat("it must give up half", &mut first);
    compare_records(session, "while it gives them up");
    session.ask("the classic member leaves", &classic.leave());
    let mut matching = Consumer::of("readers", "o").topics(&[]);
    matching.next.subscribed_topic_regex = Some(text("o.*"));
    session.side().call(1, &matching.next).unwrap();
    harness::wait_for("the pattern's topics", || {
        let reply = session.side().call(1, &describe_consumer_groups(&["readers"]))?;
        Ok((reply.groups[0].group_epoch == 5).then_some(()))
    })
    .unwrap();
    session.side().call(1, &matching.next).unwrap();
    session.reconcile("with a pattern", &mut [&mut first, &mut matching]);
    session.beat("away", &mut first.in_epoch(-2));
    compare_records(session, "with a pattern, and a member away");
    session.beat("it leaves", &mut first.in_epoch(-1));
    session.beat("it leaves", &mut matching.in_epoch(-1));
    compare_records(session, "empty");
    session
        .ask("deleting it", &DeleteGroupsRequest::default().with_groups_names(vec![classic.group]));
    compare_records(session, "deleted");
}
