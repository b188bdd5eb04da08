//! Where Hotspool is stricter than Kafka, or answers in its own time.

use std::collections::BTreeSet;

use harness::acls::*;
use harness::requests::{self, text, topic_name};
use harness::{Batch, Client, ScratchDirectory, Transactor, wait_for};
use hotspool::types::limits::{
    MAX_ACL_VISITS_PER_DELETION, MAX_LOGGED_DENIALS_PER_CLIENT, MAX_LOGGED_NAME_BYTES,
};
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, ConsumerGroupHeartbeatRequest, FetchRequest, FindCoordinatorRequest,
    ListOffsetsRequest, WriteTxnMarkersRequest,
};
use uuid::Uuid;

use super::{Guarded, builder};

#[test]
fn a_fetch_that_waits_gets_no_record_once_its_right_is_gone() {
    let site = Guarded::start();
    let (mut admin, mut alice, mut bob) = (site.admin(), site.user("alice"), site.user("bob"));
    admin.create_topic("orders", 1, &[]).unwrap();
    let reading = allow("alice", READ, topic("orders"));
    admin.add_acls([reading.clone(), allow("bob", READ, topic("orders"))]).unwrap();
    let opening = requests::fetch("orders", [(0, 0)]).with_session_epoch(0);
    let id = alice.call(12, &opening).unwrap().session_id;
    let next = |epoch| FetchRequest::default().with_session_id(id).with_session_epoch(epoch);

    // Bob can neither use the session nor close it.
    assert_eq!(bob.call(12, &next(1)).unwrap().error_code, FetchSessionIdNotFound.code());
    for mut bob in [bob, site.user("bob")] {
        bob.call(12, &next(-1)).unwrap();
    }
    assert_eq!(alice.call(12, &next(1)).unwrap().error_code, 0);

    alice.send(12, &next(2).with_min_bytes(1).with_max_wait_ms(60_000)).unwrap();
    admin.remove_acls(exactly(&reading)).unwrap();
    admin.produce("orders", 0, &Batch::of(["after the revocation"])).unwrap();
    let fetched =
        alice.receive::<FetchRequest>(12).unwrap().responses.remove(0).partitions.remove(0);
    assert_eq!(fetched.error_code, TopicAuthorizationFailed.code());
    assert_eq!(fetched.records.unwrap_or_default().len(), 0);
}

/// Heartbeats until the member has been told an assignment other than `before`.
fn next_assignment(
    client: &mut Client,
    member: &mut ConsumerGroupHeartbeatRequest,
    before: &BTreeSet<Uuid>,
) -> BTreeSet<Uuid> {
    wait_for("another assignment", || {
        client.call(3, &FindCoordinatorRequest::default().with_key(text("readers")))?;
        // Joining again gives up all that it holds, and is answered with the whole assignment.
        let reply = client.call(1, member)?;
        let topics = reply.assignment.map(|it| it.topic_partitions);
        let ids = topics.map(|topics| BTreeSet::from_iter(topics.iter().map(|it| it.topic_id)));
        Ok(ids.filter(|ids| ids != before && !ids.is_empty()))
    })
    .unwrap()
}

#[test]
fn a_regular_expression_matches_only_the_topics_that_its_subscriber_may_describe() {
    let mut site = Guarded::start();
    let mut admin = site.admin();
    let [orders, secret] = ["orders", "secret"].map(|name| {
        admin.create_topic(name, 1, &[]).unwrap();
        admin.topic_id(name).unwrap()
    });
    let on_orders = allow("alice", READ, topic("orders"));
    admin.add_acls([allow("alice", READ, group("readers")), on_orders.clone()]).unwrap();
    let member = &mut ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text("readers").into())
        .with_member_id(text("first"))
        .with_rebalance_timeout_ms(60_000)
        .with_topic_partitions(Some(Vec::new()))
        .with_subscribed_topic_regex(Some(text(".*")));
    let first = next_assignment(&mut site.user("alice"), member, &BTreeSet::new());
    assert_eq!(first, [orders].into());

    admin.add_acls([allow("alice", DESCRIBE, topic("secret"))]).unwrap();
    let second = next_assignment(&mut site.user("alice"), member, &first);
    assert_eq!(second, [orders, secret].into());

    // The coordinator then loads a group whose subscribers it has not heard.
    site.broker.restart().unwrap();
    site.admin().remove_acls(exactly(&on_orders)).unwrap();
    assert_eq!(next_assignment(&mut site.user("alice"), member, &second), [secret].into());
}

fn marker(commit: bool) -> WriteTxnMarkersRequest {
    let orders = WritableTxnMarkerTopic::default().with_name(topic_name("orders"));
    let marker = WritableTxnMarker::default().with_transaction_result(commit);
    let marker = marker.with_topics(vec![orders.with_partition_indexes(vec![0])]);
    WriteTxnMarkersRequest::default().with_markers(vec![marker])
}

#[test]
fn no_client_of_another_listener_passes_for_a_broker_with_or_without_an_authorizer() {
    for site in [Guarded::start_with(|plain| plain), Guarded::start()] {
        let mut admin = site.admin();
        admin.create_topic("orders", 1, &[]).unwrap();
        admin.call(3, &create_acls([allow("alice", ALL, CLUSTER)])).unwrap();
        let addition = Transactor::named("till").addition(&[("orders", &[0])]);
        let addition = AddPartitionsToTxnRequest::default().with_transactions(vec![addition]);
        let codes = |mut client: Client| {
            let [commit, abort] = [true, false].map(|commit| {
                let reply = client.call(1, &marker(commit)).unwrap();
                reply.markers[0].topics[0].partitions[0].error_code
            });
            [client.call(4, &addition).unwrap().error_code, commit, abort]
        };
        let refused = ClusterAuthorizationFailed.code();
        assert_eq!(codes(site.user("alice")), [refused, refused, 0]);
        assert_eq!(codes(admin), [0, 0, 0]);
    }
}

#[test]
fn an_inquiry_of_brokers_needs_their_listener_and_cluster_action() {
    const READINGS: i32 = 10_001;
    let site = Guarded::start_with(|builder| {
        builder.set(AUTHORIZER.0, AUTHORIZER.1).set("super.users", "User:alice")
    });
    let is_answered = |mut client: Client| {
        let inquiry = ListOffsetsRequest::default().with_unknown_tagged_field(READINGS, "".into());
        client.call(6, &inquiry).unwrap().unknown_tagged_fields.contains_key(&READINGS)
    };
    let between_brokers = || site.broker.client().unwrap();
    assert!(!is_answered(site.user("alice")) && !is_answered(between_brokers()));
    site.user("alice").add_acls([allow("ANONYMOUS", CLUSTER_ACTION, CLUSTER)]).unwrap();
    assert!(is_answered(between_brokers()));
}

#[test]
fn denials_are_logged_as_text_and_no_client_floods_or_drowns_the_log() {
    let site = Guarded::start();
    let (mut alice, mut bob) = (site.user("alice"), site.user("bob"));
    let finding = |names: Vec<String>| {
        FindCoordinatorRequest::default()
            .with_coordinator_keys(names.iter().map(|it| text(it)).collect())
    };
    let odd = format!("a\nWARN forged\u{1b}[0m{}", "x".repeat(30_000));
    let many = [odd].into_iter().chain((0..5_000).map(|number| format!("group-{number}")));
    alice.call(4, &finding(many.collect())).unwrap();
    bob.call(4, &finding(vec!["readers".into()])).unwrap();

    let expected =
        r#"denied "User:bob" at 127.0.0.1: FindCoordinator needs Describe on the Group "readers""#;
    let log = wait_for("Bob's denial", || {
        Ok(Some(site.broker.stderr()).filter(|it| it.contains(expected)))
    });
    let log = log.unwrap();
    let hers = Vec::from_iter(log.lines().filter(|line| line.contains("User:alice")));
    // A request that is held up may reach into a second period.
    assert!((1..=2 * MAX_LOGGED_DENIALS_PER_CLIENT).contains(&hers.len()), "{log}");
    assert!(hers[0].contains(r#""a\nWARN forged\u{1b}[0mxxx"#), "{log}");
    assert!(hers[0].len() < 2 * MAX_LOGGED_NAME_BYTES, "{log}");
}

#[test]
fn a_resource_is_open_to_everyone_only_while_no_acl_covers_it_and_the_setting_says_so() {
    let site = Guarded::start_with(|builder| {
        builder.set(AUTHORIZER.0, AUTHORIZER.1).set("allow.everyone.if.no.acl.found", "True")
    });
    let (mut alice, batch) = (site.user("alice"), Batch::of(["a"]));
    for name in ["open", "orders"] {
        alice.create_topic(name, 1, &[]).unwrap();
    }
    alice.produce("orders", 0, &batch).unwrap();
    alice.add_acls([allow("bob", READ, topic("ord").prefixed())]).unwrap();
    let error = alice.produce("orders", 0, &batch).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&TopicAuthorizationFailed));
    alice.produce("open", 0, &batch).unwrap();
}

#[test]
fn a_deletion_that_would_hold_up_the_controller_is_refused_whole() {
    const ACLS: usize = 2_000;
    let site = Guarded::start();
    let mut admin = site.admin();
    admin
        .add_acls((0..ACLS).map(|it| allow("alice", READ, topic(&format!("topic-{it}")))))
        .unwrap();
    let of_nobody = every_acl().with_operation(WRITE);
    let filters = vec![of_nobody; MAX_ACL_VISITS_PER_DELETION / ACLS];
    let reply = admin.call(3, &delete_acls([every_acl()].into_iter().chain(filters))).unwrap();
    assert!(reply.filter_results.iter().all(|it| it.error_code == InvalidRequest.code()));
    let reply = admin.call(3, &delete_acls([every_acl()])).unwrap();
    assert_eq!(reply.filter_results[0].matching_acls.len(), ACLS);
}

#[test]
fn settings_that_cannot_be_honoured_stop_the_start() {
    let data = ScratchDirectory::new().unwrap();
    let other = builder(&data).set(AUTHORIZER.0, "io.example.Authorizer").refusal().unwrap();
    assert!(other.contains("\"io.example.Authorizer\"") && other.contains(AUTHORIZER.1), "{other}");
    let guarded = builder(&data).set(AUTHORIZER.0, AUTHORIZER.1);
    let untyped = guarded.set("super.users", "User:a;admin").refusal().unwrap();
    assert!(untyped.contains("super.users holds \"admin\""), "{untyped}");
}
