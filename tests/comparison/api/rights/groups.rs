//! The requests that name groups. `readers` has offsets for `orders` and for `secret`.

use harness::acls::*;
use harness::classic::{ClassicMember, describe_groups};
use harness::requests::{text, topic_name};
use harness::streams::{Part, StreamsMember, describe_streams_groups};
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use kafka_protocol::messages::{ApiKey::*, *};

use super::{Case, ORDERS, case};
use crate::suite::{Consumer, Session, Taker, describe_consumer_groups};

const READERS: Resource = group("readers");
const MODERN: Resource = group("modern");
const STREAMING: Resource = group("streaming");
const TAKERS: Resource = group("takers");

pub const CASES: &[Case] = &[
    case(FindCoordinator, &[(DESCRIBE, READERS)], |it, label| find(it, label, 0, "readers")),
    case(ListGroups, &[(DESCRIBE, READERS)], list),
    case(ListGroups, &[(DESCRIBE, CLUSTER)], list),
    case(OffsetCommit, &[(READ, READERS), (READ, ORDERS)], |session, label| {
        let mut request = ClassicMember::of("readers").commit("orders", [(0, 1), (1, 1)]);
        request.topics[0].topic_id = session.topic_id("orders");
        session.ask_at_each(label, &request);
    }),
    case(OffsetFetch, &[(DESCRIBE, READERS), (DESCRIBE, ORDERS)], |session, label| {
        let named = OffsetFetchRequestTopic::default().with_name(topic_name("orders"));
        let named = Some(vec![named.with_partition_indexes(vec![0])]);
        let older = OffsetFetchRequest::default().with_group_id(text("readers").into());
        for version in 1..8 {
            session.ask_at(version, label, &older.clone().with_topics(named.clone()));
        }
        let named = OffsetFetchRequestTopics::default().with_name(topic_name("orders"));
        let named = named.with_topic_id(session.topic_id("orders")).with_partition_indexes(vec![0]);
        session.ask_from(8, label, &offsets_of_readers(Some(vec![named])));
    }),
    case(OffsetFetch, &[(DESCRIBE, READERS), (DESCRIBE, ORDERS)], |session, label| {
        session.ask_from(8, label, &offsets_of_readers(None));
    }),
    case(OffsetDelete, &[(DELETE, READERS), (READ, ORDERS)], |session, label| {
        let named = OffsetDeleteRequestTopic::default().with_name(topic_name("orders"));
        let named = named.with_partitions(vec![OffsetDeleteRequestPartition::default()]);
        let request = OffsetDeleteRequest::default().with_group_id(text("readers").into());
        session.ask(label, &request.with_topics(vec![named]));
    }),
    case(DescribeGroups, &[(DESCRIBE, READERS)], |session, label| {
        let request = describe_groups(&["readers"]);
        session.ask_at_each(label, &request);
        session.ask(label, &request.with_include_authorized_operations(true));
    }),
    case(JoinGroup, &[(READ, READERS)], |it, label| it.ask_at_each(label, &stranger().join())),
    case(SyncGroup, &[(READ, READERS)], |it, label| it.ask_at_each(label, &stranger().sync(&[]))),
    case(Heartbeat, &[(READ, READERS)], |it, label| it.ask_at_each(label, &stranger().heartbeat())),
    case(LeaveGroup, &[(READ, READERS)], |it, label| it.ask_from(3, label, &stranger().leave())),
    case(DeleteGroups, &[(DELETE, group("doomed"))], |session, label| {
        let ids = vec![text("doomed").into()];
        session.ask_at_each(label, &DeleteGroupsRequest::default().with_groups_names(ids));
    }),
    case(ConsumerGroupHeartbeat, &[(READ, MODERN), (DESCRIBE, ORDERS)], |session, label| {
        session.enter(label, Consumer::of("modern", "first"));
    }),
    case(ConsumerGroupDescribe, &[(DESCRIBE, MODERN), (DESCRIBE, ORDERS)], |session, label| {
        let request = describe_consumer_groups(&["modern"]);
        session.ask_at_each(label, &request.with_include_authorized_operations(true));
    }),
    case(StreamsGroupHeartbeat, &[(READ, STREAMING), (DESCRIBE, ORDERS)], |session, label| {
        session.start_streaming(
            label,
            StreamsMember::of("streaming", "m", &[Part::reading(&["orders"])]),
        );
    }),
    case(
        StreamsGroupHeartbeat,
        &[
            (READ, group("kept")),
            (DESCRIBE, ORDERS),
            (DESCRIBE, topic("kept")),
            (CREATE, topic("kept")),
        ],
        |session, label| with_a_store(session, label, "kept"),
    ),
    case(
        StreamsGroupHeartbeat,
        &[(READ, group("held")), (DESCRIBE, ORDERS), (DESCRIBE, topic("held")), (CREATE, CLUSTER)],
        |session, label| with_a_store(session, label, "held"),
    ),
    case(StreamsGroupDescribe, &[(DESCRIBE, STREAMING), (DESCRIBE, ORDERS)], |session, label| {
        let request = describe_streams_groups(&["streaming"]);
        session.ask_at_each(label, &request.with_include_authorized_operations(true));
    }),
    case(StreamsGroupTopologyDescriptionUpdate, &[(READ, STREAMING)], |session, label| {
        let request = StreamsGroupTopologyDescriptionUpdateRequest::default();
        session.ask(label, &request.with_group_id(text("streaming").into()));
    }),
    case(ShareFetch, &[(READ, TAKERS), (READ, ORDERS)], |session, label| {
        for version in session.versions::<ShareFetchRequest>() {
            let mut taker = taker(session, label, version);
            session.glance(label, &mut taker, "");
            session.glance(label, &mut taker, "0=1");
        }
    }),
    case(ShareAcknowledge, &[(READ, TAKERS), (READ, ORDERS)], |session, label| {
        for version in session.versions::<ShareAcknowledgeRequest>() {
            let mut taker = taker(session, label, version);
            session.side().call(version, &taker.glance("")).unwrap();
            session.answer(label, &mut taker, "0=1");
        }
    }),
];

/// The group and its changelog have this name. Only the text of a status tells of a denied creation.
fn with_a_store(session: &mut Session, label: &str, name: &str) {
    let member = StreamsMember::of(name, "m", &[Part::reading(&["orders"]).with_store(name)]);
    let reply = session.ask(label, &member.next);
    let mut details = reply.status.iter().flatten().map(|status| &status.status_detail);
    if reply.error_code == 0
        && !details.any(|it| it.contains("Unauthorized") || it.contains("ACLs"))
    {
        session.await_topics(&[name]);
        session.observe("the changelog is created", name);
    }
}

/// Each step has a member of its own, since Kafka may close a new session along with the connection of
/// the member's last.
fn taker(session: &Session, label: &str, version: i16) -> Taker {
    let number = crc32c::crc32c(label.as_bytes()) as usize;
    Taker { version, ..Taker::new(session, "takers", number, "orders") }
}

pub fn find(session: &mut Session, label: &str, key_type: i8, key: &str) {
    let request = FindCoordinatorRequest::default().with_key_type(key_type);
    session.ask_at(3, label, &request.clone().with_key(text(key)));
    session.ask(label, &request.with_coordinator_keys(vec![text(key)]));
}

fn list(session: &mut Session, label: &str) {
    session.ask_at_each(label, &ListGroupsRequest::default());
}

fn stranger() -> ClassicMember {
    ClassicMember::of("readers").with_id("stranger")
}

fn offsets_of_readers(topics: Option<Vec<OffsetFetchRequestTopics>>) -> OffsetFetchRequest {
    let readers = OffsetFetchRequestGroup::default().with_group_id(text("readers").into());
    OffsetFetchRequest::default().with_groups(vec![readers.with_topics(topics)])
}
