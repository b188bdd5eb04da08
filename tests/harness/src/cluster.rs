//! Hotspool nodes as processes, each on a host of its own, and the faults that can befall them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::network::Network;
use crate::tls::{Authority, ECDSA, Identity};
use crate::{
    Client, Hotspool, HotspoolBuilder, Layout, PartitionView, QuorumView, Role, ScratchDirectory,
    Volume, wait_for,
};

/// Set aside for documentation, and seen only inside the cluster's namespaces.
const SUBNET: [u8; 3] = [192, 0, 2];
/// The host of the test itself and of its clients.
const CLIENTS: i32 = 254;

/// Needs root. What its nodes log goes to the test's output, which a failure shows.
pub struct Cluster {
    binary: PathBuf,
    layout: Layout,
    settings: BTreeMap<i32, BTreeMap<String, String>>,
    running: BTreeMap<i32, Hotspool>,
    paused: BTreeSet<i32>,
    cut_off: BTreeSet<i32>,
    /// Nodes and clients all show this one identity.
    tls: Option<(Authority, Identity)>,
    network: Network,
    directory: ScratchDirectory,
}

impl Cluster {
    /// A real node has a machine to itself, and does not wait for the JVMs of its clients.
    pub const FAVOURED: [&str; 2] = ["nice", "--adjustment=-10"];

    /// Nodes of two shards with ids from 1, none started yet. The calling thread leaves the
    /// machine's network for good, so it can have only one cluster.
    pub fn new(binary: impl Into<PathBuf>, roles: &[Role]) -> Result<Self> {
        let layout = Layout::new(SUBNET, roles);
        let mut cluster = Self {
            binary: binary.into(),
            network: Network::enter(layout.host(CLIENTS))?,
            layout,
            settings: BTreeMap::new(),
            running: BTreeMap::new(),
            paused: BTreeSet::new(),
            cut_off: BTreeSet::new(),
            tls: None,
            directory: ScratchDirectory::new()?,
        };
        cluster.layout.ids().into_iter().try_for_each(|id| cluster.prepare(id))?;
        Ok(cluster)
    }

    /// One more node, not started and not a voter. Returns its id.
    pub fn add(&mut self, role: Role) -> Result<i32> {
        let id = self.layout.add(role);
        self.prepare(id).map(|()| id)
    }

    fn prepare(&mut self, id: i32) -> Result<()> {
        self.settings.insert(id, self.layout.settings(id));
        self.set_on(id, "hotspool.shards", 2);
        self.set_on(id, "log.dirs", self.directory.path().join(format!("node-{id}")).display());
        self.network.add_host(self.layout.host(id))
    }

    /// Puts TLS with client certificates on every listener, before the nodes start.
    pub fn secure(&mut self) -> Result<()> {
        let ids = self.layout.ids();
        let hosts: Vec<_> = ids.iter().map(|&id| format!("IP:{}", self.layout.host(id))).collect();
        let names = format!("subjectAltName=DNS:localhost,{}", hosts.join(","));
        let authority = Authority::new("root")?;
        let identity = authority.0.issue_with("/CN=cluster", ECDSA, &[&names])?;
        authority.settings(Some(&identity)).iter().for_each(|(name, value)| self.set(name, value));
        self.set("listener.security.protocol.map", "SSL:SSL,CONTROLLER:SSL");
        self.set("inter.broker.listener.name", "SSL");
        self.set("ssl.client.auth", "required");
        for id in ids {
            self.set_on(
                id,
                "listeners",
                self.settings[&id]["listeners"].replace("PLAINTEXT", "SSL"),
            );
        }
        self.tls = Some((authority, identity));
        Ok(())
    }

    /// What librdkafka needs besides [`Self::bootstrap`], as `name=value`.
    pub fn librdkafka_settings(&self) -> Vec<String> {
        let Some((authority, identity)) = &self.tls else { return Vec::new() };
        authority.librdkafka_settings(Some(identity))
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// A place for files that last as long as the cluster.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// For every node, from its next start on.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.layout.ids().into_iter().for_each(|id| self.set_on(id, name, value.to_string()));
    }

    pub fn set_on(&mut self, id: i32, name: &str, value: impl ToString) {
        self.settings_of(id).insert(name.into(), value.to_string());
    }

    pub fn settings_of(&mut self, id: i32) -> &mut BTreeMap<String, String> {
        self.settings.get_mut(&id).expect("the cluster has this node")
    }

    pub fn log_dirs(&self, id: i32) -> Vec<PathBuf> {
        self.settings[&id]["log.dirs"].split(',').map(PathBuf::from).collect()
    }

    /// How a node is started, for a test that expects a refusal.
    pub fn builder(&self, id: i32) -> HotspoolBuilder {
        let builder = Hotspool::builder(&self.binary, self.directory());
        let favoured = Self::FAVOURED.map(Into::into);
        let builder =
            builder.wrapper([favoured, self.network.launcher(self.layout.host(id))].concat());
        self.settings[&id].iter().fold(builder, |builder, (name, value)| builder.set(name, value))
    }

    /// Starts these nodes together, and returns once the brokers among them serve.
    pub fn start(&mut self, ids: &[i32]) -> Result<()> {
        for &id in ids {
            let node = self.builder(id).launch(self.layout.address(id))?;
            self.running.insert(id, node);
        }
        let mut started = self.running.iter_mut().filter(|(id, _)| ids.contains(id));
        started.try_for_each(|(&id, node)| match self.layout.is_broker(id) {
            true => node.await_listening().with_context(|| format!("node {id} did not start")),
            false => Ok(()),
        })
    }

    /// Returns once every broker knows every other.
    pub fn start_all(&mut self) -> Result<()> {
        self.start(&self.layout.ids())?;
        self.await_brokers(&self.healthy_brokers())
    }

    /// `kill -9`, of all these nodes at once.
    pub fn kill(&mut self, ids: &[i32]) -> Result<()> {
        self.signal(ids, Signal::SIGKILL)?;
        self.end(ids, Hotspool::kill)
    }

    /// SIGTERM, to all these nodes at once. Fails unless they end with status 0.
    pub fn stop(&mut self, ids: &[i32]) -> Result<()> {
        self.check_running()?;
        self.end(ids, Hotspool::stop)
    }

    fn end(&mut self, ids: &[i32], how: fn(&mut Hotspool) -> Result<()>) -> Result<()> {
        let mut ending: Vec<_> = self.running.extract_if(.., |id, _| ids.contains(id)).collect();
        let outcome = std::thread::scope(|scope| {
            let threads: Vec<_> =
                ending.iter_mut().map(|(_, node)| scope.spawn(move || how(node))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("it cannot panic"))
        });
        for (id, node) in ending {
            self.paused.remove(&id);
            eprintln!("Node {id} logged:\n{}", node.stderr());
        }
        outcome
    }

    /// Kills a node, and empties its disks.
    pub fn wipe(&mut self, id: i32) -> Result<()> {
        self.kill(&[id])?;
        Ok(self.log_dirs(id).iter().try_for_each(std::fs::remove_dir_all)?)
    }

    /// Cuts the power of a volume that holds every node's data, and so of every node.
    pub fn cut_power(&mut self, volume: &Volume) -> Result<()> {
        self.check_running()?;
        volume.cut_power()?;
        // Time for the nodes to acknowledge, wrongly, what their dead disk has refused.
        std::thread::sleep(Duration::from_millis(30));
        self.end(&self.running(), Hotspool::kill)?;
        volume.restore_power()
    }

    /// SIGSTOP.
    pub fn pause(&mut self, id: i32) -> Result<()> {
        self.paused.insert(id);
        self.signal(&[id], Signal::SIGSTOP)
    }

    /// Drops all packets between a node and the others. Clients still reach it.
    pub fn cut_off_from_nodes(&mut self, id: i32) -> Result<()> {
        self.cut_off.insert(id);
        let mut others = self.layout.ids().into_iter().filter(|&other| other != id);
        others.try_for_each(|other| self.sever(id, other))
    }

    pub fn cut_off_from_everyone(&mut self, id: i32) -> Result<()> {
        self.cut_off_from_nodes(id)?;
        self.sever(id, CLIENTS)
    }

    /// Drops all packets between two nodes.
    pub fn sever(&self, one: i32, other: i32) -> Result<()> {
        self.network.sever(self.layout.host(one), self.layout.host(other))
    }

    /// Ends every pause and every cut.
    pub fn heal(&mut self) -> Result<()> {
        for id in std::mem::take(&mut self.paused) {
            self.signal(&[id], Signal::SIGCONT)?;
        }
        self.cut_off.clear();
        self.network.mend_all()
    }

    fn signal(&mut self, ids: &[i32], signal: Signal) -> Result<()> {
        // Before its status is taken, a process keeps its id even if it has ended.
        self.check_running()?;
        Ok(ids.iter().try_for_each(|id| kill(Pid::from_raw(self.pid(*id) as i32), signal))?)
    }

    fn check_running(&mut self) -> Result<()> {
        for (id, node) in &mut self.running {
            if let Some(status) = node.exit_status()? {
                bail!("node {id} ended by itself with {status}");
            }
        }
        Ok(())
    }

    pub fn running(&self) -> Vec<i32> {
        self.running.keys().copied().collect()
    }

    /// Those that run, and are neither paused nor cut off.
    pub fn healthy_brokers(&self) -> Vec<i32> {
        let is_harmed = |id: &i32| self.paused.contains(id) || self.cut_off.contains(id);
        self.running()
            .into_iter()
            .filter(|id| self.layout.is_broker(*id) && !is_harmed(id))
            .collect()
    }

    /// The healthy brokers, as `bootstrap.servers`.
    pub fn bootstrap(&self) -> String {
        let address = |id| self.layout.address(id).to_string();
        self.healthy_brokers().into_iter().map(address).collect::<Vec<_>>().join(",")
    }

    pub fn client(&self, id: i32) -> Result<Client> {
        let address = self.layout.address(id);
        match &self.tls {
            Some((authority, identity)) => Client::connect_tls(address, authority, Some(identity)),
            None => Client::connect(address),
        }
    }

    pub fn any_client(&self) -> Result<Client> {
        self.client(*self.healthy_brokers().first().context("no broker is healthy")?)
    }

    pub fn pid(&self, id: i32) -> u32 {
        self.running[&id].pid()
    }

    /// What a node has logged since it last started.
    pub fn stderr(&self, id: i32) -> String {
        self.running[&id].stderr()
    }

    /// As [`wait_for`], but fails at once if a node ends by itself.
    pub fn wait_for<T>(
        &mut self,
        what: &str,
        mut probe: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<T> {
        wait_for(what, || self.check_running().and_then(|()| probe(self)))
    }

    /// Waits until all healthy brokers give the same answer, and it is a wanted one.
    fn await_agreement<T: PartialEq + std::fmt::Debug>(
        &mut self,
        what: &str,
        ask: impl Fn(&mut Client) -> Result<Option<T>>,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let mut answers = Vec::new();
        let outcome = self.wait_for(what, |cluster| {
            let brokers = cluster.healthy_brokers().into_iter();
            answers = brokers.map(|id| ask(&mut cluster.client(id)?)).collect::<Result<_>>()?;
            answers.dedup();
            let is_settled = matches!(&answers[..], [Some(answer)] if is_wanted(answer));
            Ok(is_settled.then(|| answers.remove(0)).flatten())
        });
        outcome.with_context(|| format!("the brokers last said {answers:?}"))
    }

    /// Waits until exactly these brokers are in service.
    pub fn await_brokers(&mut self, ids: &[i32]) -> Result<()> {
        let ask = |client: &mut Client| client.brokers().map(Some);
        self.await_agreement("the brokers", ask, |brokers| brokers.keys().eq(ids)).map(drop)
    }

    /// Waits until every partition of a topic is as wanted.
    pub fn await_partitions(
        &mut self,
        topic: &str,
        is_wanted: impl Fn(&PartitionView) -> bool,
    ) -> Result<Vec<PartitionView>> {
        let what = format!("the partitions of {topic}");
        self.await_agreement(
            &what,
            |client| client.partitions(topic),
            |all| all.iter().all(&is_wanted),
        )
    }

    pub fn await_in_sync(&mut self, topic: &str) -> Result<Vec<PartitionView>> {
        self.await_partitions(topic, PartitionView::is_in_sync)
    }

    pub fn await_quorum(&mut self, is_wanted: impl Fn(&QuorumView) -> bool) -> Result<QuorumView> {
        self.wait_for("the quorum", |cluster| {
            Ok(cluster.any_client()?.quorum()?.filter(&is_wanted))
        })
    }

    pub fn active_controller(&mut self) -> Result<i32> {
        Ok(self.await_quorum(|_| true)?.leader)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.end(&self.running(), Hotspool::kill);
    }
}
