//! One story on three brokers, since each start of Kafka's takes long.

use harness::requests::{self, placed, text, topic_name};
use harness::{Batch, Client, wait_for};
use kafka_protocol::messages::describe_topic_partitions_request::TopicRequest;
use kafka_protocol::messages::{
    DescribeClusterRequest, DescribeLogDirsRequest, DescribeTopicPartitionsRequest,
    ListPartitionReassignmentsRequest, MetadataRequest, UnregisterBrokerRequest,
};

use super::alter_partition_reassignments::moving;
use super::{alter_replica_log_dirs, elect_leaders};
use crate::suite::{Nodes, Scenario, Session, Taker};

pub static SCENARIOS: [Scenario; 1] =
    [Scenario::on_three_brokers(module_path!(), "brokers_come_and_go", brokers_come_and_go)];

#[test]
fn same_as_brokers_come_and_go() {
    SCENARIOS[0].check();
}

const UNCLEAN: i8 = 1;

fn brokers_come_and_go(session: &mut Session, nodes: &mut Nodes) {
    for (topic, replicas) in [("orders", &[2, 3, 1][..]), ("moving", &[1]), ("lonely", &[3])] {
        session.side().create(placed(topic, &[replicas], &[("min.insync.replicas", "2")])).unwrap();
        nodes.await_partition(topic, |partition| partition.is_in_sync());
    }
    session.settle();
    describe(session, "all up");
    leader_and_followers(session, nodes);
    handover(session, nodes);
    too_few_in_sync(session, nodes);
    reassignment_to_an_absent_broker(session, nodes);
    return_of_a_broker(session, nodes);
    move_between_directories(session, nodes);

    session.ask("an absent broker", &UnregisterBrokerRequest::default().with_broker_id(3.into()));
    nodes.await_everywhere("the broker to be gone", |client| {
        Ok(client.call(2, &every_broker())?.brokers.len() == 2)
    });
    describe(session, "one unregistered");
}

fn every_broker() -> DescribeClusterRequest {
    DescribeClusterRequest::default().with_include_fenced_brokers(true)
}

fn describe(session: &mut Session, label: &str) {
    let topics = ["lonely", "moving", "orders"];
    let topics = topics.map(|name| TopicRequest::default().with_name(topic_name(name)));
    session.ask(label, &DescribeTopicPartitionsRequest::default().with_topics(topics.into()));
    session.ask(label, &MetadataRequest::default().with_topics(None));
    session.ask(label, &every_broker());
    session.ask(label, &ListPartitionReassignmentsRequest::default().with_topics(None));
}

/// Kafka's Metadata shows a change before its replicas have taken it up.
fn await_high_watermark(nodes: &Nodes, id: i32, epoch: i32, offset: i64) {
    let mut request = requests::fetch("orders", [(0, 0)]);
    request.topics[0].partitions[0].current_leader_epoch = epoch;
    let mut client = Client::connect(nodes.address(id)).unwrap();
    wait_for("the high watermark", || {
        let reply = client.call(requests::LAST_VERSION_WITH_NAMES, &request)?;
        Ok((reply.responses[0].partitions[0].high_watermark == offset).then_some(()))
    })
    .unwrap();
}

fn leader_and_followers(session: &mut Session, nodes: &Nodes) {
    let produce = session.produce("orders", [(0, Batch::of(["first"]).encode())]);
    let fetch = session.fetch("orders", [(0, 0)]);
    (1..=3).for_each(|id| await_high_watermark(nodes, id, 0, 0));
    session.turn_to(nodes.address(2));
    session.ask("on the leader", &produce);
    (1..=3).for_each(|id| await_high_watermark(nodes, id, 0, 1));
    for rack in ["rack-2", "rack-3", "elsewhere"] {
        session.ask_from(11, &format!("from {rack}"), &fetch.clone().with_rack_id(text(rack)));
    }
    session.ask("not a replica", &session.produce("lonely", [(0, Batch::of(["no"]).encode())]));
    session.ask("not a replica", &session.fetch("lonely", [(0, 0)]));

    session.turn_to(nodes.address(1));
    session.ask_at_each("on a follower", &produce);
    session.ask_at_each("on a follower", &fetch);
    session.ask("past a follower's end", &session.fetch("orders", [(0, 5)]));
    session.ask("on a follower", &requests::list_offsets("orders", [(0, -1)]));
    let [mut taker, mut second] = [1, 2].map(|number| Taker::new(session, "g", number, "orders"));
    session.glance("on a follower", &mut taker, "");
    session.answer("on a follower", &mut taker, "0=1");
    session.glance("a session too many", &mut second, "");
}

fn handover(session: &mut Session, nodes: &mut Nodes) {
    nodes.stop(2);
    await_high_watermark(nodes, 1, 1, 1);
    describe(session, "one down");
    let mut stale = session.fetch("orders", [(0, 0)]);
    stale.topics[0].partitions[0].current_leader_epoch = 0;
    session.ask_from(9, "in the last epoch", &stale);
    session.ask("an absent preferred leader", &elect_leaders::named(&[("orders", &[0])]));
}

fn too_few_in_sync(session: &mut Session, nodes: &mut Nodes) {
    nodes.stop(3);
    await_high_watermark(nodes, 1, 2, 1);
    describe(session, "two down");
    let produce = session.produce("orders", [(0, Batch::of(["second"]).encode())]);
    session.ask_at_each("too few in sync", &produce);
    session.ask("too few in sync, acks=1", &produce.with_acks(1));
    session.read_back("orders", 0);
    session.ask("too few in sync", &requests::list_offsets("orders", [(0, -1)]));
    session.ask("no leader", &session.produce("lonely", [(0, Batch::of(["no"]).encode())]));
    session
        .ask("no replica", &elect_leaders::named(&[("lonely", &[0])]).with_election_type(UNCLEAN));
}

fn reassignment_to_an_absent_broker(session: &mut Session, nodes: &Nodes) {
    let (to, both) = (Some(&[2][..]), &[2, 1][..]);
    for (label, to, replicas) in
        [("begun", to, both), ("cancelled", None, &[1]), ("again", to, both)]
    {
        session.ask(label, &moving("moving", &[0], to));
        nodes.await_partition("moving", |partition| partition.replicas == replicas);
        describe(session, &format!("reassignment {label}"));
    }
}

fn return_of_a_broker(session: &mut Session, nodes: &mut Nodes) {
    nodes.start(2);
    nodes.await_partition("orders", |partition| partition.isr == [1, 2]);
    nodes.await_partition("moving", |partition| partition.replicas == [2]);
    await_high_watermark(nodes, 1, 2, 2);
    session.read_back("orders", 0);
    session.ask("a preferred leader that is back", &elect_leaders::named(&[("orders", &[0])]));
    nodes.await_partition("orders", |partition| partition.has_preferred_leader());
    await_high_watermark(nodes, 1, 3, 2);
    describe(session, "one back");
}

fn move_between_directories(session: &mut Session, nodes: &Nodes) {
    let everything = DescribeLogDirsRequest::default().with_topics(None);
    for directory in nodes.log_dirs(1) {
        let directory = directory.to_str().unwrap();
        session.ask("a move", &alter_replica_log_dirs::request(&[(directory, "orders", &[0])]));
        wait_for("the move", || {
            let mut results = session.side().call(4, &everything)?.results.into_iter();
            let is_done = results.all(|it| it.topics.is_empty() != (*it.log_dir == *directory));
            Ok(is_done.then_some(()))
        })
        .unwrap();
        session.ask("after a move", &everything);
    }
}
