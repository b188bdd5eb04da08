//! InitProducerId with a transactional id, and what else raises its epoch.

use harness::{Batch, Transactor};
use kafka_protocol::messages::InitProducerIdRequest;

use crate::suite::{INTERNAL_PARTITIONS, Session};

crate::scenarios![
    new_instances,
    own_renewals,
    fencing_an_open_transaction,
    timeouts,
    stored_records
];

const FIRST_VERSION_WITH_EPOCHS: i16 = 3;

fn new_instances(session: &mut Session) {
    let newcomer = Transactor::named("payments");
    session.ask("before the topic exists", &newcomer.init());
    session.start_transaction_coordinator();
    session.ask_at_each("each raises the epoch", &newcomer.init());
    for timeout_ms in [-1, 0, 1, 900_000, 900_001] {
        let request = newcomer.init().with_transaction_timeout_ms(timeout_ms);
        session.ask(&format!("a timeout of {timeout_ms}"), &request);
    }
    session.describe("the last timeout stays", &newcomer);
    session.ask("an unknown id, with an epoch", &Transactor::named("refunds").at(7, 7).init());
}

fn own_renewals(session: &mut Session) {
    session.start_transaction_coordinator();
    let first = session.transactor("payments");
    let at = |epoch| first.at(first.producer_id, epoch).init();
    session.ask("its own epoch", &at(0));
    session.ask_from(FIRST_VERSION_WITH_EPOCHS, "the same again", &at(0));
    session.ask("the next", &at(1));
    for (label, request) in [
        ("two behind", at(0)),
        ("ahead", at(3)),
        ("another producer id", first.at(first.producer_id + 1, 2).init()),
        ("only an id", at(-1)),
    ] {
        session.ask_from(FIRST_VERSION_WITH_EPOCHS, label, &request);
    }
    session.transactor("payments");
    session.ask("after a successor", &at(2));
}

/// Kafka answers CONCURRENT_TRANSACTIONS until the abort is complete, and a client asks again.
fn init_until_answered(session: &mut Session, request: &InitProducerIdRequest, of: &Transactor) {
    if session.ask("while a transaction is open", request).error_code != 0 {
        session.await_markers(of);
        assert_eq!(session.side().call(5, request).unwrap().error_code, 0);
    }
}

fn fencing_an_open_transaction(session: &mut Session) {
    session.start_transaction_coordinator();
    session.create("orders", 1, &[]);
    for is_itself in [false, true] {
        let zombie = session.transactor(&format!("by itself: {is_itself}"));
        session.ask_at(3, "beginning", &zombie.add(&[("orders", &[0])]));
        let asker = if is_itself { zombie.clone() } else { zombie.at(-1, -1) };
        init_until_answered(session, &asker.init(), &zombie);
        session.describe("taken over", &zombie);
        session.ask_at_each("the zombie commits", &zombie.end(true));
        session.ask_at(3, "the zombie adds", &zombie.add(&[("orders", &[0])]));
        session.ask("the zombie renews", &zombie.init());
    }
    session.read_back("orders", 0);

    let [zombie, successor] = ["payments"; 2].map(|id| session.transactor(id));
    session.ask_at(3, "beginning", &successor.add(&[("orders", &[0])]));
    session.ask("the zombie renews in a transaction", &zombie.init());
    session.await_markers(&successor);
}

fn timeouts(session: &mut Session) {
    session.start_transaction_coordinator();
    session.create("orders", 1, &[]);
    let newcomer = Transactor::named("payments");
    let reply = session.ask("a short timeout", &newcomer.init().with_transaction_timeout_ms(1));
    let slow = newcomer.at(reply.producer_id.0, reply.producer_epoch);
    session.ask_at(3, "beginning", &slow.add(&[("orders", &[0])]));
    slow.await_state(session.side(), |it| &*it.transaction_state == "CompleteAbort").unwrap();
    session.describe("aborted", &slow);
    session.ask_at_each("a late commit", &slow.end(true));
    session.ask_at_each("a late abort", &slow.end(false));
    session.ask("it recovers", &slow.init());
    session.describe("recovered", &slow);
    session.read_back("orders", 0);
}

fn stored_records(session: &mut Session) {
    session.start_transaction_coordinator();
    session.create("orders", 2, &[]);
    for (id, version) in [("payments", 4), ("refunds", 5), ("zahlungen-\u{1f4b6}", 5)] {
        let producer = session.transactor(id);
        session.ask_at(3, "beginning", &producer.add(&[("orders", &[1])]));
        session.end(version, "ending", &producer, version == 4);
        session.transactor(id);
        for partition in 0..INTERNAL_PARTITIONS {
            let batches = session.side().consume("__transaction_state", partition, 0).unwrap();
            let records = batches.iter().flat_map(|batch: &Batch| &batch.records);
            let own = records.filter(|it| it.key.as_ref().unwrap().ends_with(id.as_bytes()));
            let shown = own.map(|record| {
                let value = masked(record.value.as_ref().unwrap(), producer.producer_id);
                format!("{:02x} {value}", record.key.as_ref().unwrap())
            });
            session.observe(&format!("{id} in partition {partition}"), Vec::from_iter(shown));
        }
    }
}

/// In hexadecimal, without the producer id after the version, or anything that reads as a time.
fn masked(value: &[u8], producer_id: i64) -> String {
    const RECENT_MS: std::ops::Range<i64> = 1_700_000_000_000..4_000_000_000_000;
    let (version, rest) = value.split_at(2);
    let mut rest = rest.strip_prefix(&producer_id.to_be_bytes()).expect("the id comes first");
    let mut shown = format!("{version:?}");
    while let Some(byte) = rest.first() {
        let is_time =
            rest.first_chunk().is_some_and(|&it| RECENT_MS.contains(&i64::from_be_bytes(it)));
        shown += &if is_time { " time ".into() } else { format!("{byte:02x}") };
        rest = &rest[if is_time { 8 } else { 1 }..];
    }
    shown
}
