//! Three brokers of either product, on the same addresses. The first is the controller too.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use harness::Role::{Broker, Combined};
use harness::{Client, Hotspool, Kafka, Layout, PartitionView, ScratchDirectory, wait_for};

use super::Session;
use super::mapping::Mapping;

/// Given to both products.
const SETTINGS: [(&str, &str); 8] = [
    ("log.retention.ms", "-1"),
    ("controller.quorum.append.linger.ms", "0"),
    ("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector"),
    ("auto.leader.rebalance.enable", "false"),
    ("group.share.max.share.sessions", "1"),
    ("group.share.max.size", "1"),
    ("broker.heartbeat.interval.ms", "200"),
    // Longer than a start of a JVM can starve the others.
    ("broker.session.timeout.ms", "60000"),
];

enum Node {
    Kafka(Kafka),
    Hotspool(Hotspool),
}

pub struct Nodes {
    is_kafka: bool,
    layout: Layout,
    running: BTreeMap<i32, Node>,
    data: ScratchDirectory,
}

impl Nodes {
    pub(super) fn start_all(is_kafka: bool) -> (Self, Session) {
        let mut nodes = Self {
            is_kafka,
            layout: Layout::on_loopback(&[Combined, Broker, Broker]),
            running: BTreeMap::new(),
            data: ScratchDirectory::new().unwrap(),
        };
        (1..=3).for_each(|id| nodes.start(id));
        nodes.await_everywhere("every broker", |client| Ok(client.brokers()?.len() == 3));
        let session = Session::open(nodes.address(1), is_kafka, |cluster_id| {
            let mut mapping = Mapping::new(cluster_id, nodes.data.path());
            for id in 1..=3 {
                mapping.learn("host", nodes.layout.host(id).to_string(), &format!("host {id}"));
                // Kafka names any of them.
                mapping.learn("controller_id", id, "a broker");
                for (place, path) in nodes.log_dirs(id).iter().enumerate() {
                    mapping.learn("log_dir", path, &format!("directory {place} of {id}"));
                }
            }
            mapping
        });
        (nodes, session)
    }

    pub fn address(&self, id: i32) -> SocketAddr {
        self.layout.address(id)
    }

    pub fn log_dirs(&self, id: i32) -> [PathBuf; 2] {
        ["a", "b"].map(|name| self.data.path().join(format!("{id}{name}")))
    }

    pub fn start(&mut self, id: i32) {
        let [first, second] = self.log_dirs(id);
        let mut settings = self.layout.settings(id);
        settings.extend(SETTINGS.map(|(name, value)| (name.into(), value.into())));
        settings.insert("broker.rack".into(), format!("rack-{id}"));
        settings.insert("log.dirs".into(), format!("{},{}", first.display(), second.display()));
        let settings = settings.iter();
        let node = if self.is_kafka {
            let builder = settings.fold(Kafka::builder(first), |it, (name, to)| it.set(name, to));
            Node::Kafka(builder.start_in_cluster(self.address(id)).unwrap())
        } else {
            // Kafka moves nothing by itself.
            let builder = Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), first)
                .set("hotspool.balancing.enable", false);
            let builder = settings.fold(builder, |it, (name, to)| it.set(name, to));
            Node::Hotspool(builder.start().unwrap())
        };
        self.running.insert(id, node);
    }

    /// With a handover. Returns when the others no longer list it.
    pub fn stop(&mut self, id: i32) {
        match self.running.remove(&id).unwrap() {
            Node::Kafka(mut node) => node.stop().unwrap(),
            Node::Hotspool(mut node) => node.stop().unwrap(),
        }
        self.await_everywhere("a broker to go", |client| Ok(!client.brokers()?.contains_key(&id)));
    }

    pub fn await_everywhere(
        &self,
        what: &str,
        holds: impl Fn(&mut Client) -> anyhow::Result<bool>,
    ) {
        for &id in self.running.keys() {
            let mut client = Client::connect(self.address(id)).unwrap();
            wait_for(what, || Ok(holds(&mut client)?.then_some(()))).unwrap();
        }
    }

    /// For the first partition of the topic.
    pub fn await_partition(&self, topic: &str, holds: impl Fn(&PartitionView) -> bool) {
        self.await_everywhere(&format!("a change of {topic}"), |client| {
            Ok(client.partitions(topic)?.is_some_and(|partitions| holds(&partitions[0])))
        });
    }
}
