//! Which replies tell of a pause. Each step has a client id of its own, so that it starts without
//! debt, and a connection of its own, since the last one is not being read.

use harness::Batch;
use harness::quotas::{
    FETCHED_BYTES, MUTATIONS, PRODUCED_BYTES, REQUEST_TIME, alter_quotas, quota_entry,
};
use harness::requests::{creatable, create_topics, delete_topics, list_offsets, topic_name};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, FetchRequest,
    ListGroupsRequest, MetadataRequest, ProduceRequest,
};

use crate::suite::{Compared, Session, api_versions, noise};

crate::scenarios![bytes, share_fetches, request_time, mutations, precedence];

/// Runs `steps` with a quota for each client id of the harness's user, bar the side connection's.
fn under_quota(session: &mut Session, keys: &[&str], value: f64, steps: impl FnOnce(&mut Session)) {
    let set = |session: &mut Session, others: Option<f64>, side: Option<f64>| {
        let entry = |(entity, value)| {
            quota_entry(entity, &Vec::from_iter(keys.iter().map(|&key| (key, value))))
        };
        let entries = [("client-id", others), ("client-id=harness", side)].map(entry);
        session.side().call(1, &alter_quotas(entries)).unwrap();
        session.settle();
    };
    set(session, Some(value), Some(1e12));
    steps(session);
    set(session, None, None);
}

fn ask_afresh<R: Compared>(session: &mut Session, version: i16, label: &str, request: &R) {
    session.reconnect_as(&format!("{} {version} {label}", R::KEY));
    session.ask_at(version, label, request);
}

fn large_batch() -> Batch {
    Batch::of([noise(1, 50_000)])
}

fn bytes(session: &mut Session) {
    session.create("orders", 2, &[]);
    under_quota(session, &[PRODUCED_BYTES, FETCHED_BYTES], 1000.0, |session| {
        let small = session.produce("orders", [(0, Batch::of(["value"]).encode())]);
        let large = session.produce("orders", [(1, large_batch().encode())]);
        for version in session.versions::<ProduceRequest>() {
            ask_afresh(session, version, "within the quota", &small);
            ask_afresh(session, version, "over the quota", &large);
        }
        let [small, large] = [0, 1].map(|partition| session.fetch("orders", [(partition, 0)]));
        for version in session.versions::<FetchRequest>() {
            ask_afresh(session, version, "within the quota", &small);
            ask_afresh(session, version, "into debt", &large);
            session.reconnect_as(&format!("1 {version} into debt"));
            session.ask_at(version, "in debt, on a new connection", &large);
        }
    });
}

fn share_fetches(session: &mut Session) {
    session.start_share_coordinators();
    session.create("orders", 1, &[]);
    session.share(("throttled", "orders"), &[], |session, [mut small, mut large, mut late]| {
        under_quota(session, &[FETCHED_BYTES], 1000.0, |session| {
            session.fill("orders", 0, &[1]);
            session.on(1).reconnect_as("sharer");
            session.take("within the quota", &mut small, "");
            (0..2).for_each(|_| session.append_aside("orders", 0, &large_batch()));
            session.ask("into debt", &large.fetch(""));
            session.on(2).reconnect_as("sharer");
            session.ask("in debt, on a new connection", &late.fetch(""));
        });
    });
}

fn request_time(session: &mut Session) {
    fn at_each<R: Compared>(session: &mut Session, request: &R) {
        for version in session.versions::<R>() {
            ask_afresh(session, version, "over its share of time", request);
        }
    }
    session.create("orders", 1, &[]);
    under_quota(session, &[REQUEST_TIME], 1e-9, |session| {
        at_each(session, &api_versions());
        at_each(session, &MetadataRequest::default());
        at_each(session, &ListGroupsRequest::default());
        at_each(session, &list_offsets("orders", [(0, -1)]));
        at_each(session, &session.fetch("orders", [(0, 0)]));
        at_each(session, &session.produce("orders", [(0, Batch::of(["value"]).encode())]));
    });
}

fn mutations(session: &mut Session) {
    under_quota(session, &[MUTATIONS], 0.001, |session| {
        for version in session.versions::<CreateTopicsRequest>() {
            let topics = ["a", "b"].map(|name| creatable(&format!("{name}{version}"), 1, &[]));
            ask_afresh(session, version, "the second is over the rate", &create_topics(topics));
        }
        // Kafka takes the topics of the other two requests in no fixed order.
        for version in session.versions::<CreatePartitionsRequest>() {
            for (name, label) in [("a2", "into debt"), ("b2", "in debt")] {
                let topic = CreatePartitionsTopic::default().with_name(topic_name(name));
                let topic = topic.with_count(2 + i32::from(version)).with_assignments(None);
                let request = CreatePartitionsRequest::default().with_timeout_ms(60_000);
                session.reconnect_as(&format!("grower {version}"));
                session.ask_at(version, label, &request.with_topics(vec![topic]));
            }
        }
        let mut names = ["a2", "a3", "a4", "a5", "a6", "a7", "b2", "b3", "b4", "b5"].into_iter();
        for version in session.versions::<DeleteTopicsRequest>() {
            for label in ["into debt", "in debt"] {
                let name = names.next().unwrap_or("b5");
                let topic = DeleteTopicState::default().with_name(Some(topic_name(name)));
                let request = match version {
                    ..6 => delete_topics([name]),
                    _ => delete_topics([]).with_topics(vec![topic]),
                };
                // The last version's client is in debt from the one before.
                session.reconnect_as(&format!("deleter {}", version.min(5)));
                session.ask_at(version, label, &request);
            }
        }
    });
}

/// The entities allow little and much by turns, and go one by one, the strongest first.
fn precedence(session: &mut Session) {
    let entities = [
        "user=ANONYMOUS,client-id=till",
        "user=ANONYMOUS,client-id",
        "user=ANONYMOUS",
        "user,client-id=till",
        "user,client-id",
        "user",
        "client-id=till",
        "client-id",
    ];
    let rates = [Some(100.0), Some(1e12)].into_iter().cycle();
    let entries = entities.into_iter().zip(rates);
    let entries = entries.map(|(entity, rate)| quota_entry(entity, &[(PRODUCED_BYTES, rate)]));
    session.side().call(1, &alter_quotas(entries)).unwrap();
    session.create("orders", 1, &[]);
    for entity in entities {
        session.reconnect_as("till");
        session.append(entity, "orders", 0, &large_batch());
        session.side().set_quota(entity, PRODUCED_BYTES, None).unwrap();
        session.settle();
    }
}
