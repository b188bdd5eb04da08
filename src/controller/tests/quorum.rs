//! Several nodes on simulated machines. Times are the simulator's.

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

#[test]
fn a_cluster_forms_only_when_every_voter_answers() {
    for_seeds(8, async || {
        let voters = [3, 5][random_u64() as usize % 2];
        let mut cluster = Cluster::new(voters);
        if random_u64().is_multiple_of(2) {
            cluster.use_bootstrap_servers(0..voters);
        }
        let late = random_u64() as usize % voters;
        (0..voters).filter(|&id| id != late).for_each(|id| cluster.start(id, "controller"));
        cluster.start(voters, "broker");
        sleep(5 * SECOND).await;
        assert!(!cluster.nodes().any(Node::is_ready));
        cluster.start(late, BOTH);
        cluster.until_ready().await;
        assert_eq!(cluster.cluster_ids().len(), 1);
        assert_eq!(cluster.seated(Seat::Voter).await, Vec::from_iter(0..voters as i32));
        assert_eq!(cluster.seated(Seat::Learner).await, [voters as i32]);
        assert!(cluster.create("t", 1).await);
    });
}

#[test]
fn crashes_and_a_wipe_during_formation_leave_one_cluster() {
    for_seeds(30, async || {
        let mut cluster = Cluster::new(3);
        (0..3).for_each(|id| cluster.start(id, "controller"));
        for _ in 0..4 {
            sleep(Duration::from_millis(random_u64() % 150)).await;
            let id = random_u64() as usize % 3;
            cluster.cut_power(id);
            cluster.start(id, "controller");
        }
        cluster.remove(0, "/data").await;
        cluster.start(0, "controller");
        cluster.until_ready().await;
        assert_eq!(cluster.cluster_ids().len(), 1);
    });
}

#[test]
fn a_dead_leader_is_replaced_and_fenced_without_waiting_for_its_session() {
    for_seeds(10, async || {
        let mut cluster = Cluster::formed(3).await;
        sleep(SECOND).await;
        let (leader, began) = (cluster.leader().await, runtime::now());
        cluster.cut_power(leader);
        let is_fenced = |node: &Node| node.image().broker(NodeId(leader as i32)).unwrap().fenced;
        eventually("it is fenced", async || cluster.nodes().all(is_fenced)).await;
        assert!(runtime::now() - began < config(&[]).broker_session_timeout);
        assert!(cluster.create("t", 1).await);
    });
}

#[test]
fn a_stopping_leader_hands_over_and_the_last_voter_stops_alone() {
    for_seeds(5, async || {
        let mut cluster = Cluster::formed(3).await;
        let before = cluster.describe().await;
        let leader = before.leader.0 as usize;
        cluster.running[&leader].0.stop.raise();
        assert_eq!(cluster.exit(leader).await, Ok(()));
        assert_eq!(cluster.describe().await.term, before.term + 1);
        for id in (0..3).filter(|&id| id != leader) {
            cluster.running[&id].0.stop.raise();
            assert_eq!(cluster.exit(id).await, Ok(()));
        }
    });
}

#[test]
fn without_a_majority_nothing_is_acknowledged() {
    for_seeds(4, async || {
        let mut cluster = Cluster::formed(3).await;
        let spared = random_u64() as usize % 3;
        (0..3).filter(|&id| id != spared).for_each(|id| cluster.cut_power(id));
        assert!(!cluster.create("t", 1).await);
        cluster.start((spared + 1) % 3, BOTH);
        cluster.until_ready().await;
        assert!(cluster.create("u", 1).await);
    });
}

#[test]
fn what_was_acknowledged_survives_power_cuts_and_wipes() {
    for_seeds(8, async || {
        let mut cluster = Cluster::formed(3).await;
        let mut acknowledged = Vec::new();
        for round in 0..12 {
            let (victim, name) = (random_u64() as usize % 3, format!("t{round}"));
            let machine = cluster.machines[victim];
            let cutting = async {
                sleep(Duration::from_micros(random_u64() % 20_000)).await;
                machine.cut_power();
            };
            let (is_created, ()) = futures::join!(cluster.create(&name, 1), cutting);
            acknowledged.extend(is_created.then_some(name));
            match random_u64() % 4 {
                0 => cluster.remove(victim, "/data").await,
                1 => (0..3).for_each(|id| cluster.cut_power(id)),
                _ => cluster.cut_power(victim),
            }
            for id in 0..3 {
                if !cluster.running.contains_key(&id) {
                    cluster.start(id, BOTH);
                }
            }
            cluster.until_ready().await;
            assert_eq!(cluster.seated(Seat::Voter).await, [0, 1, 2]);
            assert_eq!(cluster.describe().await.members.len(), 3);
            cluster.until_all_have(&acknowledged).await;
        }
        assert!(!acknowledged.is_empty());
    });
}

#[test]
fn wiped_voters_neither_form_a_cluster_nor_make_a_majority() {
    for_seeds(2, async || {
        let mut cluster = Cluster::formed(3).await;
        cluster.cut_power(2);
        for id in 0..2 {
            cluster.remove(id, "/data").await;
        }
        (0..2).for_each(|id| cluster.start(id, BOTH));
        sleep(5 * SECOND).await;
        cluster.start(2, BOTH);
        sleep(10 * SECOND).await;
        assert!(!cluster.nodes().any(Node::is_ready));
    });
}

#[test]
fn those_behind_the_cut_log_get_a_snapshot() {
    for_seeds(2, async || {
        let mut cluster = Cluster::formed(3).await;
        cluster.cut_power(2);
        cluster.describe().await;
        // Each entry takes two blocks of a file of 256, and the first makes the files grow.
        let names: Vec<_> = (0..600).map(|number| format!("t{number}")).collect();
        for (name, number) in names.iter().zip(0..) {
            assert!(cluster.create(name, if number == 0 { 10_000 } else { 1 }).await);
        }
        for id in 0..2 {
            let files =
                cluster.machines[id].with_disk(|disk| disk.list(Path::new("/data/metadata")));
            assert!(
                files.unwrap()[0].name.as_str() > "00000000000000000001.raft",
                "it was not cut"
            );
        }
        cluster.start(2, BOTH);
        cluster.start(3, "broker");
        cluster.until_ready().await;
        for id in [2, 3] {
            assert_eq!(cluster.running[&id].0.image().topics().count(), names.len());
            cluster.cut_power(id);
        }
        cluster.cut_power(0);
        cluster.start(2, BOTH);
        cluster.until_ready().await;
        cluster.until_all_have(&names).await;
    });
}

#[test]
fn voters_are_added_and_removed_while_running() {
    for_seeds(5, async || {
        let mut cluster = Cluster::new(1);
        cluster.use_bootstrap_servers(0..1);
        [BOTH, "controller", "controller", "broker"]
            .iter()
            .enumerate()
            .for_each(|(id, it)| cluster.start(id, it));
        cluster.until_ready().await;
        let handle = &cluster.running[&3].0.handle;
        let code = |outcome: Result<(), crate::protocol::ApiError>| outcome.err().map(|it| it.code);
        let [first, second, third, broker] = [
            cluster.key(0).await,
            cluster.key(1).await,
            cluster.key(2).await,
            cluster.key(3).await,
        ];
        let invalid = Some(ResponseError::InvalidRequest);
        assert_eq!(code(handle.remove_voter(first).await), invalid);
        assert_eq!(code(handle.remove_voter(second).await), Some(ResponseError::VoterNotFound));
        assert_eq!(code(handle.add_voter(first).await), Some(ResponseError::DuplicateVoter));
        assert_eq!(code(handle.add_voter(broker).await), invalid);
        assert_eq!(code(handle.add_voter(VoterKey { directory: 1, ..second }).await), invalid);
        let added = futures::join!(handle.add_voter(second), handle.add_voter(third));
        assert_eq!((code(added.0), code(added.1)), (None, None));
        assert_eq!(cluster.leader().await, 0);
        assert_eq!(code(handle.remove_voter(first).await), None);
        assert_eq!(cluster.seated(Seat::Voter).await, [1, 2]);

        // The only bootstrap server is wiped, and must not found a cluster of its own.
        cluster.remove(0, "/data").await;
        cluster.use_bootstrap_servers(0..1);
        cluster.start(0, BOTH);
        cluster.until_ready().await;
        assert_eq!(cluster.cluster_ids().len(), 1);
        assert!(cluster.create("t", 1).await);
    });
}

#[test]
fn a_wiped_seed_that_founds_a_cluster_of_its_own_does_not_stop_the_others() {
    for_seeds(2, async || {
        let mut cluster = Cluster::new(3);
        cluster.use_bootstrap_servers(0..1);
        for id in 0..3 {
            cluster.start(id, BOTH);
            cluster.until_ready().await;
            if id > 0 {
                cluster.any().handle.add_voter(cluster.key(id).await).await.unwrap();
            }
        }
        cluster.remove(0, "/data").await;
        sleep(5 * SECOND).await;
        (1..3).for_each(|id| cluster.machines[id].pause(SECOND));
        cluster.start(0, BOTH);
        sleep(10 * SECOND).await;
        assert_eq!(cluster.cluster_ids().len(), 2);
        let _stranger = cluster.running.remove(&0);
        assert!(cluster.create("t", 1).await);
    });
}

#[test]
fn a_broker_that_cannot_write_its_metadata_is_fenced_until_it_can() {
    for_seeds(2, async || {
        let mut cluster = Cluster::formed(3).await;
        cluster.start(3, "broker");
        cluster.until_ready().await;
        let (disk, other) = (cluster.machines[3], &cluster.running[&0].0);
        disk.with_disk(|disk| disk.set_capacity_bytes(Some(disk.used_bytes())));
        for name in ["large", "larger", "largest"] {
            let request = creating([topic(name, 10_000).with_replication_factor(3)]);
            assert_eq!(errors(other.handle.create_topics(request).await), [None]);
        }
        let is_fenced = || other.image().broker(NodeId(3)).unwrap().fenced;
        eventually("it is fenced", async || is_fenced()).await;
        disk.with_disk(|disk| disk.set_capacity_bytes(None));
        eventually("it serves again", async || !is_fenced()).await;
    });
}

#[test]
fn the_learner_of_an_unregistered_broker_is_dropped() {
    for_seeds(2, async || {
        let mut cluster = Cluster::formed(3).await;
        cluster.start(3, "broker");
        cluster.until_ready().await;
        cluster.cut_power(3);
        sleep(5 * SECOND).await;
        assert_eq!(cluster.seated(Seat::Learner).await, [3]);
        cluster.any().handle.unregister_broker(NodeId(3)).await.unwrap();
        eventually("it is dropped", async || cluster.seated(Seat::Learner).await.is_empty()).await;
        cluster.start(3, "broker");
        cluster.until_ready().await;
    });
}

#[test]
fn strangers_duplicates_and_half_wiped_nodes_are_refused() {
    for_seeds(3, async || {
        let mut cluster = Cluster::formed(3).await;
        let members = async |cluster: &Cluster| {
            cluster.describe().await.members.into_iter().map(|it| it.0).collect::<Vec<_>>()
        };
        let before = members(&cluster).await;
        for id in 0..3 {
            cluster.start_as(3, id, BOTH);
            let refusal = cluster.exit(3).await.unwrap_err();
            assert!(refusal.contains("belongs to another node that is running"), "{refusal}");
            cluster.remove(3, "/data").await;
        }

        let ours = std::mem::take(&mut cluster.controllers.1);
        cluster.start(4, BOTH);
        cluster.until_ready().await;
        cluster.cut_power(4);
        cluster.controllers.1 = ours;
        cluster.start(4, BOTH);
        let refusal = cluster.exit(4).await.unwrap_err();
        assert!(refusal.contains(cluster.any().image().cluster_id()), "{refusal}");
        assert_eq!(members(&cluster).await, before);

        cluster.remove(0, "/data/metadata").await;
        cluster.start(0, BOTH);
        assert!(cluster.exit(0).await.unwrap_err().contains("is missing"));
    });
}

#[test]
fn a_seed_replays_exactly() {
    let trace = || {
        simulated::run(1, async || {
            let mut cluster = Cluster::formed(3).await;
            cluster.cut_power(cluster.leader().await);
            sleep(5 * SECOND).await;
            simulated::trace_hash()
        })
    };
    assert_eq!(trace(), trace());
}
