//! The nodes that share the metadata log: how they find each other, and what they ask of their leader.
//!
//! Every node is a member, as a voter or a learner. It keeps a link to each voter, so the loss of a
//! leader costs no new connection, and a new leader knows at once who is there.

mod calls;
mod description;
mod dialing;
mod door;
mod doorman;
mod formation;
mod links;
mod lobby;
mod renewal;
mod seats;
mod wire;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::pending;

pub use self::calls::{CALL_TIMEOUT, Call, Delivery, Reply};
pub use self::description::{Description, Progress};
use self::dialing::Found;
pub use self::door::Door;
pub use self::doorman::Doorman;
use self::links::Links;
pub use self::seats::VoterKey;
use self::wire::{Frame, Greeting};
use crate::config::{BrokerConfig, ControllerAddress, QuorumConfig};
use crate::metadata::{Image, Record, decode_records, encode_records};
use crate::network::Connector;
use crate::raft::{Address, ELECTION_TICKS, Identity, Log, Outgoing, Raft, RaftId, Seat, State};
use crate::runtime::{self, first};
use crate::storage::directory::Directories;
use crate::types::NodeId;

pub const LOG_FOLDER: &str = "metadata";
const SHORTEST_TICK: Duration = Duration::from_millis(10);

impl State for Arc<Image> {
    fn restore(snapshot: &[u8]) -> Result<Self> {
        let mut image = Self::default();
        image.apply(snapshot).map(|()| image)
    }

    fn apply(&mut self, entry: &[u8]) -> Result<()> {
        let image = Self::make_mut(self);
        Ok(decode_records(entry)?.into_iter().try_for_each(|record| image.replay(record))?)
    }

    fn snapshot(&self) -> Vec<u8> {
        encode_records(Image::snapshot(self))
    }
}

pub struct Quorum {
    pub raft: Raft<Arc<Image>>,
    pub has_caught_up: Cell<bool>,
    config: QuorumConfig,
    cluster_id: String,
    own: Greeting,
    connector: Connector,
    links: Links,
    dialed: RefCell<BTreeMap<Address, Found>>,
    /// The run of the last caller from another cluster, which is reported once.
    last_stranger: Cell<u64>,
    progress: RefCell<BTreeMap<RaftId, Progress>>,
    commands: mpsc::UnboundedSender<Delivery>,
}

fn address_of(controller: &ControllerAddress) -> Address {
    Address { host: controller.host.clone(), port: controller.port }
}

impl Quorum {
    /// Opens this node's log. An empty node first waits until it has found or founded its cluster.
    /// `advertised` is the address of the door's listener.
    ///
    /// Also returns the commands that reach this node as the leader, and the future that makes it
    /// take part. After an error from that, the node must stop.
    pub async fn join(
        config: &BrokerConfig,
        directories: &Directories,
        door: Door,
        advertised: Option<(String, Address)>,
    ) -> Result<(
        Rc<Self>,
        mpsc::UnboundedReceiver<Delivery>,
        impl Future<Output = Result<Infallible>> + use<>,
    )> {
        let controllers = &config.quorum.controllers;
        // The address by which all the others know a voter goes before the one that it would guess.
        let listed = controllers.iter().find(|it| it.node == Some(config.node_id)).map(address_of);
        let identity = Identity {
            id: directories.raft_id,
            node: config.node_id,
            directory: directories.metadata_directory_id.as_u128(),
            listener: advertised.map(|(name, address)| (name, listed.unwrap_or(address))),
        };
        let own = Greeting {
            identity,
            run: runtime::random_u64(),
            configured_controllers: controllers.len() as u32,
            charter: None,
        };

        let folder = config.metadata_log_dir.join(LOG_FOLDER);
        let mut log = Log::open(folder.clone(), directories.raft_id).await?;
        if log.is_empty() {
            ensure!(
                directories.cluster_id.is_none(),
                "the metadata log in {folder:?} is missing, and this node's votes with it. Restore \
                 it, or empty all the data directories so that the node joins as a new member"
            );
            let charter = formation::find_cluster(&config.quorum, own.clone(), &door).await;
            let state = encode_records([Record::Cluster { id: charter.cluster_id.clone() }]);
            log.begin(charter, &state).await?;
        }
        let (raft, outgoing) = log.start::<Arc<Image>>()?;
        let cluster_id = raft.node().members().charter.cluster_id.clone();
        directories.record_cluster(config, &cluster_id).await?;
        if !config.quorum.is_controller {
            raft.update(|node| node.retire());
        }

        let (commands, deliveries) = mpsc::unbounded();
        let (links, dialed, last_stranger, progress) = Default::default();
        let config = config.quorum.clone();
        let quorum = Rc::new(Self {
            raft,
            has_caught_up: Cell::new(false),
            config,
            cluster_id,
            own,
            connector: door.connector.clone(),
            links,
            dialed,
            last_stranger,
            progress,
            commands,
        });
        quorum.dial_all();
        let running = quorum.clone();
        Ok((quorum, deliveries, async move {
            let talking = first(door.serve(&running), running.send(outgoing));
            first(running.raft.run(), first(talking, running.keep_time())).await
        }))
    }

    fn tick(&self) -> Duration {
        (self.config.election_timeout / ELECTION_TICKS as u32).max(SHORTEST_TICK)
    }

    fn is_voter(&self) -> bool {
        let node = self.raft.node();
        node.members().get(node.id()).is_some_and(|member| member.seat == Seat::Voter)
    }

    /// For each node that this one has a link to, and for itself, how long it has been silent.
    pub fn silences(&self) -> BTreeMap<NodeId, Duration> {
        let mut silences = BTreeMap::from([(self.own.identity.node, Duration::ZERO)]);
        for link in self.links.all() {
            let shortest = silences.entry(link.peer.node).or_insert(Duration::MAX);
            *shortest = (self.tick() * link.silent_ticks.get() as u32).min(*shortest);
        }
        silences
    }

    /// Lets another voter lead, if one is there, and never leads again.
    pub async fn retire(&self) {
        self.raft.update(|node| node.retire());
        self.hand_over().await;
    }

    async fn hand_over(&self) {
        if self.raft.update(|node| node.hand_over(|id| self.links.is_lively(id))) {
            let replaced = self.raft.until(|node| node.leader().filter(|&id| id != node.id()));
            runtime::timeout(self.tick() * ELECTION_TICKS as u32, replaced).await;
        }
    }

    async fn send<T>(&self, mut outgoing: Outgoing) -> T {
        while let Some((to, message)) = outgoing.next().await {
            match self.links.to(to) {
                Some(link) => link.send(&Frame::Raft(message)),
                None => self.raft.update(|node| node.note_unreachable(to)),
            }
        }
        pending().await
    }

    /// Ticks that were missed are not made up for, so a pause of this process starts no election.
    async fn keep_time<T>(self: &Rc<Self>) -> T {
        let mut reported = String::new();
        loop {
            runtime::sleep(self.tick()).await;
            self.raft.update(|node| node.tick());
            self.tick_links();
            self.dial_all();
            self.tend_seats();
            self.record_progress();
            let situation = self.situation();
            if situation != reported {
                tracing::info!("{situation}");
                reported = situation;
            }
        }
    }

    fn situation(&self) -> String {
        let node = self.raft.node();
        let members = node.members();
        let voters: BTreeSet<_> = members.voters().map(|voter| voter.node.0).collect();
        let role = if self.is_voter() { "a voter" } else { "an observer" };
        let leader = match node.leader().map(|id| members.get(id)) {
            None => "there is no active controller".to_owned(),
            Some(None) => "the active controller is new to it".to_owned(),
            Some(Some(leader)) => {
                format!(
                    "the active controller is node {} in epoch {}",
                    leader.identity.node,
                    node.term()
                )
            }
        };
        format!(
            "this node is {role} of the cluster {:?}, whose voters are {voters:?}; {leader}",
            self.cluster_id
        )
    }
}
