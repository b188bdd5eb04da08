use harness::Batch;
use harness::requests::{delete_topics, topic_name};
use kafka_protocol::messages::DeleteTopicsRequest;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use uuid::Uuid;

use crate::suite::{NO_SUCH_TOPIC_ID, Session};

crate::scenarios![by_name, by_name_or_id, created_again];

const FIRST_VERSION_WITH_IDS: i16 = 6;

fn by_name(session: &mut Session) {
    session.create("twice", 1, &[]);
    for version in *session.versions::<DeleteTopicsRequest>().start()..FIRST_VERSION_WITH_IDS {
        session.create("orders", 2, &[]);
        session.ask_at(
            version,
            "known and unknown",
            &delete_topics(["orders", "missing", "..", "twice", "twice"]),
        );
        session.ask_at(version, "no topics", &delete_topics([]));
        session.list_topics();
    }
}

fn by_name_or_id(session: &mut Session) {
    ["by-name", "by-id", "kept"].iter().for_each(|name| session.create(name, 1, &[]));
    let (none, kept) = (Uuid::nil(), session.topic_id("kept"));
    for (label, topics) in [
        ("a name and an id", vec![(Some("by-name"), none), (None, session.topic_id("by-id"))]),
        ("unknown", vec![(Some("missing"), none), (None, NO_SUCH_TOPIC_ID)]),
        ("neither", vec![(None, none)]),
        ("both in one entry", vec![(Some("kept"), kept)]),
        ("both in two entries", vec![(Some("kept"), none), (None, kept)]),
        ("an id twice", vec![(None, kept), (None, kept)]),
        ("a name twice", vec![(Some("kept"), none), (Some("kept"), none)]),
    ] {
        let topics = topics.into_iter().map(|(name, id)| {
            DeleteTopicState::default().with_name(name.map(topic_name)).with_topic_id(id)
        });
        session.ask_from(
            FIRST_VERSION_WITH_IDS,
            label,
            &delete_topics([]).with_topics(topics.collect()),
        );
    }
    session.list_topics();
}

fn created_again(session: &mut Session) {
    for (partitions, settings) in [(2, &[("compression.type", "gzip")][..]), (1, &[])] {
        session.create("orders", partitions, settings);
        session.list_topics();
        for partition in 0..2 {
            session.append("the first batch", "orders", partition, &Batch::of(["value"]));
            session.read_back("orders", partition);
        }
        let stale = session.fetch("orders", [(0, 0)]);
        session.ask_at(5, "delete", &delete_topics(["orders"]));
        session.ask_from(12, "deleted", &stale);
    }
}
