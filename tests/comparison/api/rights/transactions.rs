//! The requests of transactions. That of `open` has `orders` and `secret` in it.

use harness::acls::*;
use harness::requests::{init_producer_id, text, topic_name};
use harness::{Batch, Transactor};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{ApiKey::*, *};

use super::groups::find;
use super::{Case, ORDERS, case};
use crate::suite::Session;

const OPEN: Resource = transactional_id("open");
const READERS: Resource = group("readers");

pub const CASES: &[Case] = &[
    case(FindCoordinator, &[(DESCRIBE, OPEN)], |session, label| find(session, label, 1, "open")),
    case(FindCoordinator, &[(CLUSTER_ACTION, CLUSTER)], |session, label| {
        let request = FindCoordinatorRequest::default().with_key_type(2);
        session.ask(label, &request.with_coordinator_keys(vec![text("no share key")]));
    }),
    case(InitProducerId, &[(WRITE, transactional_id("fresh"))], |session, label| {
        session.ask_at_each(label, &Transactor::named("fresh").init());
    }),
    case(InitProducerId, &[(IDEMPOTENT_WRITE, CLUSTER)], init_idempotent),
    case(InitProducerId, &[(WRITE, ORDERS)], init_idempotent),
    case(ListTransactions, &[(DESCRIBE, OPEN)], |session, label| {
        session.ask_at_each(label, &ListTransactionsRequest::default());
    }),
    case(DescribeTransactions, &[(DESCRIBE, OPEN), (DESCRIBE, ORDERS)], |session, label| {
        session.ask(label, &Transactor::named("open").describe());
    }),
    case(AddPartitionsToTxn, &[(WRITE, OPEN), (WRITE, ORDERS)], |session, label| {
        let request = open(session).add(&[("orders", &[0])]);
        (0..=3).for_each(|version| drop(session.ask_at(version, label, &request)));
    }),
    case(AddPartitionsToTxn, &[(CLUSTER_ACTION, CLUSTER)], |session, label| {
        let addition = open(session).addition(&[("secret", &[0])]).with_verify_only(true);
        let request = AddPartitionsToTxnRequest::default().with_transactions(vec![addition]);
        session.ask_from(4, label, &request);
    }),
    case(Produce, &[(WRITE, OPEN), (WRITE, ORDERS)], |session, label| {
        let producer = open(session);
        let batch = producer.claim(Batch::of(["claimed"]), 0).encode();
        let request = session.produce("orders", [(0, batch)]);
        session.ask_at(11, label, &request.with_transactional_id(Some(producer.id)));
    }),
    case(AddOffsetsToTxn, &[(WRITE, OPEN), (READ, READERS)], |session, label| {
        let request = open(session).add_offsets("readers");
        session.ask_at_each(label, &request);
    }),
    case(TxnOffsetCommit, &[(WRITE, OPEN), (READ, READERS), (READ, ORDERS)], |session, label| {
        let producer = open(session);
        let named = TxnOffsetCommitRequestTopic::default()
            .with_name(topic_name("orders"))
            .with_topic_id(session.topic_id("orders"))
            .with_partitions(vec![TxnOffsetCommitRequestPartition::default()]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(producer.id)
            .with_group_id(text("readers").into())
            .with_producer_id(producer.producer_id.into())
            .with_producer_epoch(producer.epoch);
        session.ask_at_each(label, &request.with_topics(vec![named]));
    }),
    case(EndTxn, &[(WRITE, OPEN)], |session, label| {
        let producer = open(session);
        session.end(3, label, &producer, true);
    }),
    case(WriteTxnMarkers, &[(CLUSTER_ACTION, CLUSTER)], write_marker),
    case(WriteTxnMarkers, &[(ALTER, CLUSTER)], write_marker),
];

fn open(session: &mut Session) -> Transactor {
    let named = Transactor::named("open");
    let state = session.side().call(0, &named.describe()).unwrap().transaction_states.remove(0);
    named.at(state.producer_id.0, state.producer_epoch)
}

fn init_idempotent(session: &mut Session, label: &str) {
    session.ask_at_each(label, &init_producer_id());
}

fn write_marker(session: &mut Session, label: &str) {
    let named = WritableTxnMarkerTopic::default().with_name(topic_name("orders"));
    let marker = WritableTxnMarker::default().with_producer_id(987_654.into());
    let marker = marker.with_topics(vec![named.with_partition_indexes(vec![0])]);
    session.ask_at_each(label, &WriteTxnMarkersRequest::default().with_markers(vec![marker]));
}
