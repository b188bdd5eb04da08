//! Several nodes on simulated machines. Times are the simulator's.

mod faults;
mod forming;
mod members;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use super::node::{Node, eventually};
use super::*;
use crate::quorum::{Description, VoterKey};
use crate::raft::Seat;
use crate::runtime::simulated::{self, Machine, Process};
use crate::runtime::{self, fs, random_u64, sleep};
use crate::types::NodeId;

const SECOND: Duration = Duration::from_secs(1);
const BOTH: &str = "broker,controller";

/// A node's id is the place of its machine.
struct Cluster {
    machines: Vec<Machine>,
    /// The setting that names the controllers.
    controllers: (&'static str, String),
    running: BTreeMap<usize, (Node, Process<anyhow::Result<()>>)>,
}

impl Cluster {
    fn new(voters: usize) -> Self {
        let machines: Vec<_> = (0..voters + 3).map(|_| Machine::add()).collect();
        let list: Vec<_> =
            (0..voters).map(|id| format!("{id}@{}:9093", machines[id].address())).collect();
        Self {
            machines,
            controllers: ("controller.quorum.voters", list.join(",")),
            running: BTreeMap::new(),
        }
    }

    async fn formed(voters: usize) -> Self {
        let mut cluster = Self::new(voters);
        (0..voters).for_each(|id| cluster.start(id, BOTH));
        cluster.until_ready().await;
        cluster
    }

    fn use_bootstrap_servers(&mut self, ids: Range<usize>) {
        let list: Vec<_> = ids.map(|id| format!("{}:9093", self.machines[id].address())).collect();
        self.controllers = ("controller.quorum.bootstrap.servers", list.join(","));
    }

    fn start(&mut self, id: usize, roles: &str) {
        self.start_as(id, id, roles);
    }

    fn start_as(&mut self, machine: usize, id: usize, roles: &str) {
        let listeners = roles
            .replace("broker", "PLAINTEXT://:9092")
            .replace("controller", "CONTROLLER://:9093");
        let (node, life) = Node::prepare(config(&[
            ("node.id", &id.to_string()),
            ("log.dirs", "/data"),
            ("process.roles", roles),
            ("listeners", &listeners),
            ("controller.listener.names", "CONTROLLER"),
            (self.controllers.0, &self.controllers.1),
        ]));
        self.running.insert(machine, (node, self.machines[machine].start(async || life.await)));
    }

    fn cut_power(&mut self, id: usize) {
        self.running.remove(&id);
        self.machines[id].cut_power();
    }

    async fn remove(&mut self, id: usize, path: &'static str) {
        self.cut_power(id);
        let mut removing = self.machines[id].start(async move || {
            fs::remove_dir_all(Path::new(path)).await.unwrap();
            fs::sync_dir(Path::new(path).parent().unwrap()).await.unwrap();
        });
        removing.exit().await.unwrap();
    }

    async fn exit(&mut self, id: usize) -> Result<(), String> {
        let (_node, mut process) = self.running.remove(&id).unwrap();
        let ended =
            runtime::timeout(60 * SECOND, process.exit()).await.expect("it goes on running");
        ended.unwrap().map_err(|error| format!("{error:#}"))
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.running.values().map(|(node, _)| node)
    }

    fn any(&self) -> &Node {
        self.nodes().nth(random_u64() as usize % self.running.len()).unwrap()
    }

    async fn until_ready(&self) {
        for node in self.nodes() {
            node.until_ready().await;
        }
    }

    async fn describe(&self) -> Description {
        self.any().handle.describe_quorum().await.unwrap()
    }

    async fn leader(&self) -> usize {
        self.describe().await.leader.0 as usize
    }

    async fn seated(&self, seat: Seat) -> Vec<i32> {
        let members = self.describe().await.members.into_iter().filter(|(it, _)| it.seat == seat);
        members.map(|(member, _)| member.identity.node.0).collect()
    }

    async fn key(&self, id: usize) -> VoterKey {
        let (node, members) = (NodeId(id as i32), self.describe().await.members);
        let (member, _) = members.iter().find(|(it, _)| it.identity.node == node).unwrap();
        VoterKey { node, directory: member.identity.directory }
    }

    /// Whether it was acknowledged, in which case the node that was asked must show it.
    async fn create(&self, text: &str, partitions: i32) -> bool {
        let node = self.any();
        let request = creating([topic(text, partitions).with_replication_factor(1)]);
        let is_created = errors(node.handle.create_topics(request).await) == [None];
        assert!(!is_created || node.image().topic(text).is_some(), "the reply overtook the image");
        is_created
    }

    async fn until_all_have(&self, names: &[String]) {
        let has_all = |node: &Node| names.iter().all(|name| node.image().topic(name).is_some());
        eventually("every node has every topic", async || self.nodes().all(has_all)).await;
    }

    fn cluster_ids(&self) -> BTreeSet<String> {
        self.nodes().map(|node| node.image().cluster_id().to_owned()).collect()
    }
}

fn for_seeds(seeds: u64, test: impl AsyncFn() + Copy + 'static) {
    for seed in 0..seeds {
        println!("seed {seed}");
        simulated::run(seed, async move || test().await);
    }
}
