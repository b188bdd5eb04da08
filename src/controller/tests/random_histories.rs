//! Seeded histories of one partition, against a model of brokers that replicate it.
//!
//! Each broker acts on an image of its own, which lags. After every step, each replica that a clean
//! election could choose must hold every committed record.

use std::collections::BTreeMap;

use super::cluster::{Cluster, numbers, registration};
use crate::config::min_in_sync;
use crate::controller::brokers::{Registration, Sender};
use crate::controller::command::Wish;
use crate::controller::{Active, Answer, Command, Election, IsrChange, Resource};
use crate::metadata::{Image, Partition, Record, encode_records};
use crate::types::NodeId;

const BROKERS: i32 = 5;
const MINIMUM: &str = "min.insync.replicas";

#[derive(Default)]
struct Broker {
    registration: Registration,
    image: Image,
    log: Vec<u32>,
    /// As the leader: how much each follower has fetched in this epoch.
    fetched: BTreeMap<NodeId, usize>,
    /// As the leader: counted as in sync until the partition epoch moves.
    proposal: Option<IsrChange>,
}

struct History {
    cluster: Cluster,
    brokers: BTreeMap<i32, Broker>,
    /// They arrive late, out of order and more than once.
    in_flight: Vec<(Sender, IsrChange)>,
    committed: Vec<u32>,
    random: fastrand::Rng,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut history = Self {
            cluster: Cluster::with_replicas(&[1, 2, 3]),
            brokers: BTreeMap::new(),
            in_flight: Vec::new(),
            committed: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
        };
        for id in 1..=BROKERS {
            let image = history.cluster.image.clone();
            let broker = Broker { registration: registration(id), image, ..Broker::default() };
            history.brokers.insert(id, broker);
        }
        history
    }

    fn broker(&mut self, id: i32) -> &mut Broker {
        self.brokers.get_mut(&id).unwrap()
    }

    fn seen_by(&self, id: i32) -> Partition {
        self.brokers[&id].image.partition(self.cluster.id()).unwrap().clone()
    }

    fn catch_up(&mut self, id: i32) {
        let (old, new) = (self.seen_by(id), self.cluster.partition().clone());
        let image = self.cluster.image.clone();
        let broker = self.broker(id);
        broker.image = image;
        broker.proposal.take_if(|_| new.partition_epoch != old.partition_epoch);
        broker.fetched.retain(|_, _| new.leader_epoch == old.leader_epoch);
        broker.log.retain(|_| new.replicas.contains(&NodeId(id)));
    }

    fn fetch(&mut self, id: i32) {
        let seen = self.seen_by(id);
        let leader = seen.leader.0;
        let follows = ![-1, id].contains(&leader) && seen.replicas.contains(&NodeId(id));
        if follows && self.seen_by(leader).leader_epoch == seen.leader_epoch {
            let log = self.broker(leader).log.clone();
            self.broker(leader).fetched.insert(NodeId(id), log.len());
            self.broker(id).log = log;
        }
    }

    /// The leader proposes to drop the other broker, or to add it if it has caught up.
    fn propose(&mut self, id: i32, other: NodeId, drops: bool) {
        let (seen, partition) = (self.seen_by(id), self.cluster.id());
        let sender = self.cluster.sender(id);
        let broker = self.brokers.get_mut(&id).unwrap();
        let mut isr = seen.isr.clone();
        isr.retain(|&member| member != other);
        let has_caught_up = broker.fetched.get(&other) == Some(&broker.log.len());
        isr.extend((!drops && has_caught_up).then_some(other));
        if seen.leader.0 == id && broker.proposal.is_none() && (drops || has_caught_up) {
            let epoch = |id| broker.image.last_registration(id).unwrap().epoch;
            let isr = isr.into_iter().map(|id| (id, epoch(id))).collect();
            let Partition { leader_epoch, partition_epoch, .. } = seen;
            let change = IsrChange { partition, leader_epoch, partition_epoch, isr };
            broker.proposal = Some(change.clone());
            self.in_flight.push((sender, change));
        }
    }

    fn commit(&mut self, id: i32) {
        let (seen, broker) = (self.seen_by(id), &self.brokers[&id]);
        let set = [&broker.image.topic("t").unwrap().settings, broker.image.cluster_settings()];
        let set = set.iter().find_map(|settings| settings.get(MINIMUM)?.parse().ok());
        let set = set.or(broker.registration.min_insync_replicas);
        if seen.leader.0 != id || seen.isr.len() < min_in_sync(set, seen.replication_factor()) {
            return;
        }
        let proposed = broker.proposal.iter().flat_map(|change| &change.isr).map(|it| &it.0);
        let followers = seen.isr.iter().chain(proposed).filter(|member| member.0 != id);
        let ends = followers.map(|member| broker.fetched.get(member).copied().unwrap_or(0));
        let end = ends.min().unwrap_or(broker.log.len());
        if end > self.committed.len() {
            assert!(broker.log.starts_with(&self.committed));
            self.committed = broker.log[..end].to_vec();
        }
    }

    fn restart(&mut self, id: i32) {
        let mut registration = self.broker(id).registration.clone();
        let fate = self.random.u8(..12);
        registration.may_have_lost_data = fate == 0;
        registration.raft_id += u64::from(fate == 1) * 100;
        registration.min_insync_replicas = (2..7).contains(&fate).then(|| self.random.i32(1..=3));
        if let Answer::Registered { .. } = self.cluster.register(registration.clone()) {
            let length = self.broker(id).log.len();
            let kept = [self.random.usize(..=length), 0].get(fate as usize).copied();
            self.broker(id).log.truncate(kept.unwrap_or(length));
            self.broker(id).registration = registration;
            self.catch_up(id);
        }
    }

    /// Whether it allowed records to be lost.
    fn disturb(&mut self, id: i32) -> bool {
        let cluster = &mut self.cluster;
        match self.random.u8(..24) {
            0..4 => cluster.kill(&[id]),
            4..10 => self.restart(id),
            10 => drop(cluster.wish(id, Wish::HandOver)),
            11 => drop(cluster.wish(id, Wish::Stop)),
            12 => cluster.report_offline(id),
            13..15 if cluster.rebuild(id).is_none() => {
                self.catch_up(id);
                self.broker(id).log.clear();
            }
            15..17 => {
                let mut target = Vec::from_iter(1..=BROKERS);
                self.random.shuffle(&mut target);
                cluster.reassign(Some(&target[..self.random.usize(1..=4)]));
            }
            17 => drop(cluster.reassign(None)),
            18..20 => {
                let resource = self.random.choice([Resource::Topic("t".into()), Resource::Cluster]);
                let value = self.random.choice([None, Some("1"), Some("2"), Some("3")]);
                cluster.set(resource.unwrap(), MINIMUM, value.unwrap());
            }
            20 => drop(cluster.elect(Election::Preferred)),
            21 => return cluster.elect(Election::Unclean).is_none(),
            22 => cluster.active = Active::new(&cluster.image, cluster.now),
            23 if self.random.bool() => {
                cluster.ask(Command::Unregister { id: NodeId(id) });
                self.catch_up(id);
            }
            _ => {}
        }
        false
    }

    fn step(&mut self, record: u32) {
        let before = self.cluster.partition().clone();
        let (id, other) = (self.random.i32(1..=BROKERS), NodeId(self.random.i32(1..=BROKERS)));
        let (mut is_unclean, mut may_have_joined) = (false, false);
        match self.random.u8(..40) {
            0..3 => is_unclean = self.disturb(id),
            3..6 => drop(self.cluster.heartbeat(id)),
            6..14 => self.catch_up(id),
            14..24 => self.fetch(id),
            24..29 if self.seen_by(id).leader.0 == id => self.broker(id).log.push(record),
            29 => self.propose(id, other, true),
            30..36 => (1..=BROKERS).for_each(|leader| self.propose(leader, other, false)),
            36..40 if !self.in_flight.is_empty() => {
                let recent =
                    self.random.usize(self.in_flight.len().saturating_sub(2)..self.in_flight.len());
                let (sender, change) = self.in_flight[recent].clone();
                self.cluster.ask(Command::AlterIsr { sender, changes: vec![change] });
                may_have_joined = true;
            }
            _ => {}
        }
        let after = self.cluster.partition().clone();
        // The step may have put `id` in doubt, so only the others had to be waited for.
        let others_were_certain =
            before.isr.iter().chain(&before.eligible).any(|&member| member.0 != id);
        let was_certain =
            [&before.isr, &before.eligible].iter().any(|it| it.contains(&after.leader));
        if after.leader != NodeId::NONE && !was_certain && !may_have_joined {
            assert!(
                is_unclean || (!others_were_certain && before.last_known.contains(&after.leader))
            );
            let log = self.brokers[&after.leader.0].log.clone();
            self.committed = log
                .iter()
                .zip(&self.committed)
                .take_while(|it| it.0 == it.1)
                .map(|it| *it.0)
                .collect();
            (1..=BROKERS).for_each(|id| self.catch_up(id));
        }
        (1..=BROKERS).for_each(|id| self.commit(id));
        self.check(&before, &after);
    }

    fn check(&self, before: &Partition, after: &Partition) {
        for member in after.isr.iter().chain(&after.eligible) {
            let is_complete = self.brokers[&member.0].log.starts_with(&self.committed);
            assert!(is_complete, "broker {member} lacks committed records in {after:?}");
        }
        let mut holders = numbers(&[&after.isr[..], &after.eligible, &after.last_known].concat());
        holders.sort_unstable();
        assert!(holders.windows(2).all(|pair| pair[0] < pair[1]), "{after:?}");
        assert!(holders.iter().all(|&id| after.replicas.contains(&NodeId(id))), "{after:?}");
        assert_eq!(after.isr.contains(&after.leader), after.leader != NodeId::NONE);
        assert_eq!(after.isr.is_empty(), after.leader == NodeId::NONE);
        assert!(after.replication_factor() > 0, "{after:?}");

        let is_up = |id: &NodeId| {
            !after.offline.contains(id)
                && self.cluster.image.broker(*id).is_some_and(|it| !it.fenced)
        };
        let stays =
            |id: &&NodeId| self.cluster.image.broker(**id).is_some_and(|it| !it.shutting_down);
        assert!(after.isr.iter().all(is_up), "{after:?}");
        let could_lead = after.eligible.iter().filter(stays).any(is_up);
        assert!(after.leader != NodeId::NONE || !could_lead, "{after:?}");
        let change = Record::ChangePartitions {
            topic: self.cluster.id().topic,
            changes: vec![(0, after.clone())],
        };
        assert!(encode_records([change]).len() <= self.cluster.image.failover_bytes());
        assert_eq!(after != before, after.partition_epoch > before.partition_epoch);
        assert!(after.leader == before.leader || after.leader_epoch > before.leader_epoch);
    }
}

#[test]
fn no_replica_that_a_clean_election_could_choose_lacks_a_committed_record() {
    let (mut committed, mut elections_of_eligible) = (0, 0);
    for seed in 0..100 {
        println!("seed {seed}");
        let mut history = History::new(seed);
        for record in 0..1500 {
            let eligible = history.cluster.partition().eligible.clone();
            history.step(record);
            elections_of_eligible +=
                usize::from(eligible.contains(&history.cluster.partition().leader));
        }
        committed += history.committed.len();
    }
    assert!(committed > 500 && elections_of_eligible > 100, "{committed}, {elections_of_eligible}");
}
