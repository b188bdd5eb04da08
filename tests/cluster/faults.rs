//! Clients lose and double nothing, whatever befalls the nodes.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use harness::{Cluster, Orders, PartitionView, Volume};

use crate::load::{JAVA, LARGE, Load, ON_THREE_BROKERS, SMALL, TOPIC};
use crate::{BINARY, THREE_COMBINED, started};

const ROUNDS_VARIABLE: &str = "HOTSPOOL_CLUSTER_ROUNDS";
const DEFAULT_ROUNDS: usize = 24;

/// A third to a half of the defaults, so that a round is short.
pub const IMPATIENT_NODES: [(&str, u32); 5] = [
    ("broker.session.timeout.ms", 1000),
    ("broker.heartbeat.interval.ms", 200),
    ("controller.quorum.election.timeout.ms", 500),
    ("replica.lag.time.max.ms", 1500),
    ("leader.imbalance.check.interval.seconds", 5),
];
const IMPATIENT_JAVA: Orders = Orders {
    settings: &[
        "request.timeout.ms=1000",
        "socket.connection.setup.timeout.ms=500",
        "socket.connection.setup.timeout.max.ms=1000",
        "retry.backoff.max.ms=200",
        "reconnect.backoff.max.ms=200",
    ],
    ..JAVA
};

#[derive(Clone, Copy, Debug)]
enum Victim {
    /// The broker that leads the most partitions.
    Leader,
    /// The one that leads the fewest.
    Follower,
    Controller,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    Pause,
    /// Clients go on sending to a broker that no longer knows what it leads.
    CutOffFromNodes,
    CutOffFromEveryone,
}

impl Fault {
    pub const ALL: [Self; 4] =
        [Self::Kill, Self::Pause, Self::CutOffFromNodes, Self::CutOffFromEveryone];

    pub fn inflict(self, cluster: &mut Cluster, id: i32) -> Result<()> {
        match self {
            Self::Kill => cluster.kill(&[id]),
            Self::Pause => cluster.pause(id),
            Self::CutOffFromNodes => cluster.cut_off_from_nodes(id),
            Self::CutOffFromEveryone => cluster.cut_off_from_everyone(id),
        }
    }

    pub fn mend(self, cluster: &mut Cluster, id: i32) -> Result<()> {
        match self {
            Self::Kill => cluster.start(&[id]),
            _ => cluster.heal(),
        }
    }
}

/// Every kind of round, in a new order each time through.
fn plan(random: &mut fastrand::Rng) -> Vec<(Victim, Fault, bool)> {
    let mut rounds = Vec::new();
    for victim in [Victim::Leader, Victim::Follower, Victim::Controller] {
        for fault in Fault::ALL {
            rounds.extend([(victim, fault, true), (victim, fault, false)]);
        }
    }
    random.shuffle(&mut rounds);
    rounds
}

#[test]
fn rounds_of_killing_pausing_and_cutting_off() -> Result<()> {
    let rounds =
        std::env::var(ROUNDS_VARIABLE).map_or(Ok(DEFAULT_ROUNDS), |count| count.parse())?;
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    IMPATIENT_NODES.into_iter().for_each(|(name, value)| cluster.set(name, value));
    cluster.start_all()?;
    let mut load =
        Load::start_with(&mut cluster, ON_THREE_BROKERS, &[IMPATIENT_JAVA, SMALL, LARGE])?;

    let mut random = fastrand::Rng::with_seed(1);
    let plans: Vec<_> =
        std::iter::repeat_with(|| plan(&mut random)).flatten().take(rounds).collect();
    for (number, (victim, fault, until_failover)) in (1..).zip(plans) {
        // A brief fault ends at any stage of the failover, and may strike before the last is over.
        let brief = (!until_failover).then(|| Duration::from_millis(random.u64(..1500)));
        let name = format!("round {number}: {fault:?} of the {victim:?}, brief: {brief:?}");
        eprintln!("Beginning {name}");
        round(&mut cluster, &mut load, victim, fault, brief).context(name)?;
    }
    load.finish(&mut cluster)
}

fn round(
    cluster: &mut Cluster,
    load: &mut Load,
    victim: Victim,
    fault: Fault,
    brief: Option<Duration>,
) -> Result<()> {
    let partitions = match brief {
        Some(_) => cluster.any_client()?.partitions(TOPIC)?.context("lost: the topic")?,
        None => cluster.await_in_sync(TOPIC)?,
    };
    let mut brokers = cluster.running();
    brokers.sort_by_key(|&id| partitions.iter().filter(|it| it.leader == Some(id)).count());
    let id = match victim {
        Victim::Leader => brokers[2],
        Victim::Follower => brokers[0],
        Victim::Controller => cluster.active_controller()?,
    };
    fault.inflict(cluster, id)?;
    match brief {
        Some(duration) => sleep(duration),
        None => load.await_progress(cluster)?,
    }
    fault.mend(cluster, id)
}

#[test]
fn power_cuts_of_all_three_at_once() -> Result<()> {
    let volume = Volume::new("ext4", 4 << 30)?;
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    for id in 1..=3 {
        cluster.set_on(id, "log.dirs", volume.path().join(id.to_string()).display());
    }
    cluster.start_all()?;
    let mut load = Load::start(&mut cluster)?;
    for _ in 0..5 {
        cluster.cut_power(&volume)?;
        cluster.start_all()?;
        load.await_progress(&mut cluster)?;
    }
    load.finish(&mut cluster)
}

#[test]
fn a_rolling_restart_fails_no_send() -> Result<()> {
    let mut cluster = started(THREE_COMBINED)?;
    let mut load = Load::start_with(&mut cluster, ON_THREE_BROKERS, &[JAVA, SMALL, LARGE])?;
    for id in 1..=3 {
        cluster.stop(&[id])?;
        load.await_progress(&mut cluster)?;
        cluster.start(&[id])?;
        cluster.await_in_sync(TOPIC)?;
    }
    load.finish(&mut cluster)
}

#[test]
fn a_follower_that_cannot_reach_its_leader_leaves_the_isr_and_returns() -> Result<()> {
    let mut cluster = Cluster::new(BINARY, crate::THREE_AND_A_CONTROLLER)?;
    cluster.set("replica.lag.time.max.ms", 2000);
    cluster.start_all()?;
    let mut load = Load::start_with(&mut cluster, &[&[1, 2, 3]], &[SMALL])?;
    cluster.sever(1, 3)?;
    load.await_progress(&mut cluster)?;
    cluster.await_partitions(TOPIC, |partition: &PartitionView| partition.isr == [1, 2])?;
    cluster.await_brokers(&[1, 2, 3])?;
    cluster.heal()?;
    load.finish(&mut cluster)
}
