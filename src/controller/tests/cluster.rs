//! An active controller with no log and no network. All that would cross either is encoded and
//! decoded on the way.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use kafka_protocol::messages::BrokerId;
use kafka_protocol::messages::create_topics_request::CreatableReplicaAssignment;

use super::*;
use crate::config::{Alteration, Operation};
use crate::controller::brokers::{Registration, Sender};
use crate::controller::command::Wish;
use crate::controller::{Active, Answer, Command, Draft, Election, IsrChange, Resource};
use crate::metadata::{Field, Image, Partition, Record};
use crate::types::{NodeId, PartitionId};

/// Its helpers act on partition 0 of the topic `t`.
pub struct Cluster {
    pub image: Image,
    pub active: Active,
    pub now: Instant,
    /// Of the latest decision.
    pub entry: Vec<Record>,
    config: Arc<BrokerConfig>,
    runs: u64,
}

pub fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

pub fn numbers(ids: &[NodeId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}

pub fn registration(id: i32) -> Registration {
    Registration {
        id: NodeId(id),
        raft_id: id as u64,
        max_replicas: 1 << 20,
        ..Registration::default()
    }
}

pub fn refusal(answer: Answer) -> Option<ResponseError> {
    match answer {
        Answer::Refused { error } => Some(error.code),
        Answer::PartitionsChanged { outcomes } => errors(outcomes[0].1.clone())[0],
        Answer::TopicsCreated { outcomes } => errors(outcomes)[0],
        _ => None,
    }
}

fn transmitted<T: Field + PartialEq + Debug>(value: T) -> T {
    let mut bytes = Vec::new();
    value.put(&mut bytes);
    let mut rest = &bytes[..];
    assert_eq!((T::take(&mut rest).as_ref(), rest.len()), (Ok(&value), 0));
    value
}

impl Cluster {
    /// Unfenced brokers, numbered from 1.
    pub fn of(brokers: i32, settings: &[(&str, &str)]) -> Self {
        // The controller is none of the brokers, unless the settings say so.
        let settings = &[&[("node.id", "1000")], settings].concat();
        let (image, now) = (Image::default(), Instant::now());
        let active = Active::new(&image, now);
        let mut cluster =
            Self { image, active, now, entry: Vec::new(), config: config(settings), runs: 0 };
        (1..=brokers).for_each(|id| cluster.start(registration(id)));
        cluster
    }

    /// Five brokers, and the topic on the given ones.
    pub fn with_replicas(replicas: &[i32]) -> Self {
        let mut cluster = Self::of(5, &[]);
        assert_eq!(cluster.create(replicas), None);
        cluster
    }

    pub fn create(&mut self, replicas: &[i32]) -> Option<ResponseError> {
        let brokers = replicas.iter().copied().map(BrokerId).collect();
        let assignment = CreatableReplicaAssignment::default().with_broker_ids(brokers);
        let request = creating([topic("t", -1).with_assignments(vec![assignment])]);
        refusal(self.ask(Command::CreateTopics { request }))
    }

    pub fn commit<T>(&mut self, decide: impl FnOnce(&mut Active, &mut Draft) -> T) -> T {
        let mut draft = Draft::new(self.image.clone(), self.config.clone(), self.runs);
        let decided = decide(&mut self.active, &mut draft);
        self.entry = transmitted(draft.into_records());
        self.entry.iter().for_each(|record| self.image.replay(record.clone()).unwrap());
        decided
    }

    pub fn ask(&mut self, command: Command) -> Answer {
        let now = self.now;
        transmitted(self.commit(|active, draft| active.decide(draft, transmitted(command), now)))
    }

    /// Time passes in steps of 250 ms, with heartbeats from the given brokers only.
    pub fn pass(&mut self, milliseconds: u64, heard: &[i32]) {
        for _ in 0..milliseconds / 250 {
            heard.iter().for_each(|&id| drop(self.heartbeat(id)));
            self.tick_after(Duration::from_millis(250));
        }
    }

    pub fn tick_after(&mut self, gap: Duration) {
        self.now += gap;
        let now = self.now;
        self.commit(|active, draft| active.tick(draft, now));
    }

    pub fn register(&mut self, registration: Registration) -> Answer {
        self.runs += 1;
        let replaces = self.image.last_registration(registration.id).map(|last| last.epoch);
        let registration = Registration { run_id: self.runs, ..registration };
        self.ask(Command::Register { registration, replaces })
    }

    pub fn start(&mut self, registration: Registration) {
        let id = registration.id.0;
        assert!(matches!(self.register(registration), Answer::Registered { .. }));
        assert!(matches!(self.heartbeat(id), Answer::Heard { fenced: false, .. }));
    }

    pub fn sender(&self, id: i32) -> Sender {
        Sender { id: NodeId(id), epoch: self.image.last_registration(NodeId(id)).unwrap().epoch }
    }

    /// From a broker that has caught up.
    pub fn heartbeat(&mut self, id: i32) -> Answer {
        let fencings_seen = self.image.broker(NodeId(id)).map(|broker| broker.fencings);
        self.wish(id, Wish::Serve { fencings_seen })
    }

    pub fn wish(&mut self, id: i32, wish: Wish) -> Answer {
        self.ask(Command::Heartbeat { sender: self.sender(id), wish })
    }

    /// One after the other.
    pub fn kill(&mut self, ids: &[i32]) {
        for &id in ids {
            self.commit(|active, draft| active.note_unreachable(draft, NodeId(id)));
        }
    }

    pub fn is_fenced(&self, id: i32) -> bool {
        self.image.broker(NodeId(id)).unwrap().fenced
    }

    pub fn id(&self) -> PartitionId {
        PartitionId { topic: self.image.topic("t").unwrap().id, index: 0 }
    }

    pub fn partition(&self) -> &Partition {
        self.image.partition(self.id()).unwrap()
    }

    #[track_caller]
    pub fn expect(&self, leader: i32, isr: &[i32], eligible: &[i32]) {
        let found = self.partition();
        let found = (found.leader.0, numbers(&found.isr), numbers(&found.eligible));
        assert_eq!(found, (leader, isr.to_vec(), eligible.to_vec()));
    }

    pub fn isr_change(&self, isr: &[i32]) -> IsrChange {
        IsrChange {
            partition: self.id(),
            leader_epoch: self.partition().leader_epoch,
            partition_epoch: self.partition().partition_epoch,
            isr: isr.iter().map(|&id| (NodeId(id), self.sender(id).epoch)).collect(),
        }
    }

    pub fn propose(&mut self, change: IsrChange) {
        let sender = self.sender(self.partition().leader.0);
        assert_eq!(self.ask(Command::AlterIsr { sender, changes: vec![change] }), Answer::Done);
    }

    pub fn set_isr(&mut self, isr: &[i32]) {
        self.propose(self.isr_change(isr));
    }

    pub fn set(&mut self, resource: Resource, name: &str, value: Option<&str>) {
        let operation = value.map_or(Operation::Delete, |value| Operation::Set(value.into()));
        let changes = vec![(resource, Alteration::Incremental(vec![(name.into(), operation)]))];
        let answer = self.ask(Command::AlterSettings { changes, validate_only: false });
        assert!(matches!(answer, Answer::SettingsAltered { outcomes } if outcomes[0].1.is_ok()));
    }

    pub fn set_on_topic(&mut self, name: &str, value: &str) {
        self.set(Resource::Topic("t".into()), name, Some(value));
    }

    pub fn elect(&mut self, election: Election) -> Option<ResponseError> {
        let partitions = Some(vec![(name("t"), vec![(0, ())])]);
        refusal(self.ask(Command::ElectLeaders { election, partitions }))
    }

    pub fn reassign(&mut self, target: Option<&[i32]>) -> Option<ResponseError> {
        let targets = vec![(name("t"), vec![(0, target.map(nodes))])];
        refusal(self.ask(Command::Reassign { targets, may_change_replication_factor: true }))
    }

    pub fn report_offline(&mut self, id: i32) {
        self.ask(Command::ReportOffline { sender: self.sender(id), partitions: vec![self.id()] });
    }

    pub fn rebuild(&mut self, id: i32) -> Option<ResponseError> {
        refusal(self.ask(Command::RebuildReplica { sender: self.sender(id), partition: self.id() }))
    }
}
