use harness::{Batch, Transactor};
use kafka_protocol::messages::EndTxnRequest;

use super::add_to_txn::impostors;
use crate::suite::Session;

crate::scenarios![
    outcomes_and_repeats,
    without_a_transaction,
    impostors_are_refused,
    one_after_another
];

fn outcomes_and_repeats(session: &mut Session) {
    session.start_transaction_coordinator();
    session.create("orders", 2, &[]);
    for version in session.versions::<EndTxnRequest>() {
        for commit in [true, false] {
            let producer = session.transactor("payments");
            session.ask_at(3, "beginning", &producer.add(&[("orders", &[0, 1])]));
            session.end(version, "the first time", &producer, commit);
            session.describe("ended", &producer);
            session.reconnect();
            session.end(version, "again", &producer, commit);
            session.end(version, "after the opposite", &producer, !commit);
        }
    }
    session.read_back("orders", 1);
}

fn without_a_transaction(session: &mut Session) {
    session.start_transaction_coordinator();
    session.create("orders", 1, &[]);
    for version in [4, 5] {
        let mut producer = session.transactor(&format!("at version {version}"));
        for before in [None, Some(true), Some(false)] {
            if let Some(commit) = before {
                session.ask_at(3, "beginning", &producer.add(&[("orders", &[0])]));
                producer = session.end(version, "a transaction", &producer, commit);
            }
            for commit in [true, false] {
                producer = session.end(version, &format!("after {before:?}"), &producer, commit);
                session.describe("afterwards", &producer);
            }
        }
    }
}

fn impostors_are_refused(session: &mut Session) {
    session.ask("no coordinator", &Transactor::named("payments").at(0, 0).end(true));
    session.start_transaction_coordinator();
    session.create("orders", 1, &[]);
    session.transactor("payments");
    let producer = session.transactor("payments");
    session.ask_at(3, "beginning", &producer.add(&[("orders", &[0])]));
    for (label, impostor) in impostors(&producer) {
        session.ask_at_each(label, &impostor.end(true));
    }
    session.describe("still open", &producer);
}

/// A late EndTxn cannot end the next transaction once each has an epoch of its own.
fn one_after_another(session: &mut Session) {
    session.start_transaction_coordinator();
    session.create("orders", 1, &[]);
    let mut producer = session.transactor("payments");
    let mut earlier: Option<Transactor> = None;
    for commit in [true, false, true] {
        let batch = producer.claim(Batch::of(["value"]), 0).encode();
        let request = session.produce("orders", [(0, batch)]);
        session.ask(
            "it adds its partition",
            &request.with_transactional_id(Some(producer.id.clone())),
        );
        if let Some(earlier) = &earlier {
            session.ask("a late commit", &earlier.end(true));
            session.ask("a late abort", &earlier.end(false));
        }
        session.describe("open", &producer);
        let next = session.end(5, "its own end", &producer, commit);
        earlier = Some(std::mem::replace(&mut producer, next));
    }
    session.read_back("orders", 0);
}
