//! The ways in which a client could reach a topic that it does not name, or no longer may.

use harness::acls::*;
use harness::requests::{delete_topics, topic_name};
use harness::{Batch, Transactor};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{FetchRequest, ProduceRequest};

use crate::suite::{NO_SUCH_TOPIC_ID, Session};

crate::scenarios!(secured: fetch_sessions, mixed_requests);

fn create_topics(session: &mut Session) {
    for name in ["orders", "secret"] {
        session.create(name, 1, &[]);
        session.append_aside(name, 0, &Batch::of(["first"]));
    }
}

fn fetch_sessions(session: &mut Session) {
    create_topics(session);
    let reading = allow("alice", READ, topic("orders"));
    session.side().add_acls([reading.clone()]).unwrap();
    session.log_in_as("alice");
    let opening = session.fetch("orders", [(0, 1)]).with_session_epoch(0);
    let id = session.ask("opening", &opening).session_id;
    let next = |epoch| FetchRequest::default().with_session_id(id).with_session_epoch(epoch);
    session.ask("nothing new", &next(1));
    session.side().remove_acls(exactly(&reading)).unwrap();
    session.ask("revoked", &next(2));
    session.append_aside("orders", 0, &Batch::of(["second"]));
    session.ask("revoked, with a new record", &next(3));
    session.side().add_acls([reading]).unwrap();
    session.ask("granted again", &next(4));
    let adding = next(5).with_topics(session.fetch("secret", [(0, 0)]).topics);
    session.ask("adding a forbidden topic", &adding);
    session.log_in_as("bob");
    session.ask("another principal's session", &next(6));
}

/// What is allowed goes through beside what is not, unless the request is all or nothing.
fn mixed_requests(session: &mut Session) {
    create_topics(session);
    session.start_transaction_coordinator();
    session.start_group_coordinator();
    session.grant(&[
        (ALL, topic("orders")),
        (DESCRIBE, topic("secret")),
        (ALL, topic("__").prefixed()),
        (WRITE, transactional_id("till")),
    ]);
    let topics = ["secret", "orders", "missing"].map(|name| {
        session.produce(name, [(0, Batch::of(["next"]).encode())]).topic_data.remove(0)
    });
    let request = ProduceRequest::default().with_acks(-1).with_timeout_ms(60_000);
    let request = request.with_topic_data(topics.into());
    session.ask_from(12, "three topics", &request);
    let another = Some(Transactor::named("another").id);
    session.ask("an id without a transaction", &request.with_transactional_id(another));

    let topics = ["secret", "orders", "missing"].map(|name| session.fetch(name, [(0, 0)]).topics);
    session.ask_from(12, "three topics", &FetchRequest::default().with_topics(topics.concat()));

    let till = session.transactor("till");
    session.ask_at(3, "two topics", &till.add(&[("orders", &[0]), ("secret", &[0])]));
    session.ask_at(3, "an internal topic", &till.add(&[("__consumer_offsets", &[0])]));

    let by_id = [session.topic_id("secret"), NO_SUCH_TOPIC_ID]
        .map(|id| DeleteTopicState::default().with_topic_id(id));
    session.ask("by id", &delete_topics([]).with_topics(by_id.into()));
    let by_name = ["secret", "missing", "orders"]
        .map(|name| DeleteTopicState::default().with_name(Some(topic_name(name))));
    session.ask("by name", &delete_topics([]).with_topics(by_name.into()));
}
