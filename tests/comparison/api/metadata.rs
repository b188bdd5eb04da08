use harness::requests::topic_name;
use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use uuid::Uuid;

use crate::suite::{NO_SUCH_TOPIC_ID, Session};

crate::scenarios![lists, authorized_operations, by_id, auto_creation, names_that_cannot_be_created];

fn named(names: &[&str]) -> MetadataRequest {
    let topics =
        names.iter().map(|name| MetadataRequestTopic::default().with_name(Some(topic_name(name))));
    MetadataRequest::default().with_topics(Some(topics.collect()))
}

fn lists(session: &mut Session) {
    session.create("orders", 3, &[]);
    session.create("refunds", 1, &[]);
    session.ask_from(1, "a null list", &MetadataRequest::default().with_topics(None));
    session.ask_at_each("an empty list", &named(&[]));
    session.ask_at_each("one topic twice", &named(&["refunds", "orders", "refunds"]));
    let unknown = named(&["missing", "orders", "..", "", "__consumer_offsets"]);
    session.ask_from(4, "unknown topics", &unknown.with_allow_auto_topic_creation(false));
    session.settle();
    session.list_topics();
}

fn authorized_operations(session: &mut Session) {
    session.create("orders", 1, &[]);
    let request = named(&["orders", "missing", ".."]).with_allow_auto_topic_creation(false);
    session.ask_from(
        8,
        "on topics",
        &request.clone().with_include_topic_authorized_operations(true),
    );
    for version in 8..=10 {
        session.ask_at(
            version,
            "on the cluster",
            &request.clone().with_include_cluster_authorized_operations(true),
        );
    }
}

fn by_id(session: &mut Session) {
    session.create("orders", 2, &[]);
    session.create("refunds", 1, &[]);
    let orders = session.topic_id("orders");
    for (label, topics) in [
        ("an id", vec![(orders, None)]),
        ("an id and an empty name", vec![(orders, Some(""))]),
        ("an unknown id", vec![(NO_SUCH_TOPIC_ID, None), (orders, None)]),
        ("an id twice", vec![(orders, None), (orders, None)]),
        ("an id and another topic's name", vec![(orders, Some("refunds"))]),
        ("ids and names", vec![(orders, None), (Uuid::nil(), Some("refunds"))]),
        ("neither id nor name", vec![(Uuid::nil(), None)]),
    ] {
        let topics = topics.into_iter().map(|(id, name)| {
            MetadataRequestTopic::default().with_topic_id(id).with_name(name.map(topic_name))
        });
        let request = MetadataRequest::default().with_topics(Some(topics.collect()));
        session.ask_from(10, label, &request.with_include_topic_authorized_operations(true));
    }
}

fn auto_creation(session: &mut Session) {
    for version in session.versions::<MetadataRequest>() {
        let name = format!("created-at-v{version}");
        session.ask_at(version, "a new topic", &named(&[&name]));
        session.side().await_leaders(&name, 1).unwrap();
        session.settle();
        session.ask_at(version, "the same again", &named(&[&name]));
    }
}

fn names_that_cannot_be_created(session: &mut Session) {
    session.create("a.b", 1, &[]);
    let too_long = "n".repeat(250);
    session.ask_at_each("illegal names", &named(&["", ".", "..", "../up", "a b", "é", &too_long]));
    session.ask("names that the controller refuses", &named(&["a_b", "__cluster_metadata"]));
    session.settle();
    session.list_topics();
}
