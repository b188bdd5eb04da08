//! Three brokers that speak TLS to each other, with topics and groups.

use anyhow::{Context, Result};
use harness::classic::ClassicMember;
use harness::requests::{placed, text};
use harness::tls::{Authority, Identity};
use harness::{Client, Cluster, Role};
use kafka_protocol::messages::FindCoordinatorRequest;

use super::BINARY;
use super::http::Endpoint;

pub const NODES: [i32; 3] = [1, 2, 3];

/// In both topics, partition 0 is led by node 1, and so on. `orders` has no second replicas, so a
/// coordinator knows nothing of most of its partitions.
pub struct Scene {
    pub cluster: Cluster,
    _certificates: (Authority, Identity),
}

impl Scene {
    pub fn start() -> Result<Self> {
        let mut cluster = Cluster::new(BINARY, &[Role::Combined; 3])?;
        let authority = Authority::new("operations")?;
        let identity = authority.issue("/CN=broker")?;
        for (name, value) in authority.settings(Some(&identity)) {
            cluster.set(&name, value);
        }
        for (name, value) in [
            ("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL"),
            ("inter.broker.listener.name", "SSL"),
            ("ssl.client.auth", "required"),
            ("ssl.endpoint.identification.algorithm", ""),
            ("offsets.topic.num.partitions", "3"),
            ("group.initial.rebalance.delay.ms", "0"),
            // A debug build takes long over 10,000 new topics.
            ("broker.session.timeout.ms", "120000"),
            ("hotspool.memory.bytes", "2147483648"),
        ] {
            cluster.set(name, value);
        }
        for id in NODES {
            let host = cluster.layout().host(id);
            let listeners = format!("{},SSL://{host}:19094", cluster.settings_of(id)["listeners"]);
            cluster.set_on(id, "listeners", listeners);
            cluster.set_on(id, "hotspool.http.listener", format!("{host}:9640"));
        }
        cluster.start_all()?;
        let mut client = cluster.any_client()?;
        client.create(placed("orders", &[&[1], &[2], &[3]], &[]))?;
        let everywhere: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
        client.create(placed("payments", &everywhere, &[("min.insync.replicas", "3")]))?;
        cluster.await_in_sync("orders")?;
        cluster.await_in_sync("payments")?;
        Ok(Self { cluster, _certificates: (authority, identity) })
    }

    pub fn endpoint(&self, node: i32) -> Endpoint {
        Endpoint((self.cluster.layout().host(node), 9640).into())
    }

    pub fn coordinator(&mut self, group: &str) -> Result<Client> {
        let lookup = FindCoordinatorRequest::default().with_key(text(group));
        let node = self.cluster.wait_for("a coordinator", |cluster| {
            let found = cluster.any_client()?.call(3, &lookup)?;
            Ok((found.error_code == 0).then_some(found.node_id.0))
        })?;
        let mut client = self.cluster.client(node)?;
        client.await_group(group, |_| true).context("the coordinator did not load")?;
        Ok(client)
    }

    /// An offset for each of the topic's partitions.
    pub fn commit(&mut self, member: &ClassicMember, topic: &str, offsets: [i64; 3]) -> Result<()> {
        let request = member.commit(topic, (0..).zip(offsets));
        let reply = self.coordinator(&member.group)?.call(8, &request)?;
        assert!(reply.topics[0].partitions.iter().all(|it| it.error_code == 0), "{reply:?}");
        Ok(())
    }
}
