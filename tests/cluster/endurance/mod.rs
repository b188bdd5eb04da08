//! Every kind of client at once, over TLS, under one fault after another. The histories must be
//! sound, and in a long run what the nodes use must not grow. See `docs/endurance.md`.

mod figures;
mod flatness;
mod numbered;
mod table;
mod workload;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::Cluster;
use harness::bank::nodes;

use self::figures::Figures;
use self::workload::Workload;
use crate::faults::{Fault, IMPATIENT_NODES};
use crate::{BINARY, THREE_COMBINED};

const SECONDS_VARIABLE: &str = "HOTSPOOL_ENDURANCE_SECONDS";
const SEED_VARIABLE: &str = "HOTSPOOL_ENDURANCE_SEED";
const BINARY_VARIABLE: &str = "HOTSPOOL_ENDURANCE_BINARY";

/// Fewer leave too few samples to judge, and the clients end by themselves after 25 hours.
const SECONDS: std::ops::RangeInclusive<u64> = 240..=86_400;
const ROUND: Duration = Duration::from_secs(20);
const NODES: [i32; 3] = [1, 2, 3];
/// It is paused and cut off but never restarted, since that would hide a leak.
const SURVIVOR: i32 = 1;

/// Caches and journals are small and logs turn over fast, so that all reach their full size early.
const SETTINGS: [(&str, u32); 5] = [
    ("hotspool.memory.bytes", 128 << 20),
    ("log.roll.ms", 10_000),
    ("log.retention.check.interval.ms", 1000),
    ("log.segment.delete.delay.ms", 10_000),
    ("log.cleaner.delete.retention.ms", 30_000),
];

#[derive(Clone, Copy, Debug)]
enum Trouble {
    CleanRestart,
    Sudden(Fault),
}

#[derive(Debug)]
struct Round {
    trouble: Trouble,
    node: i32,
    lasts: Duration,
}

impl Round {
    fn draw(trouble: Trouble, longest_ms: u64, random: &mut fastrand::Rng) -> Self {
        let restarts = matches!(trouble, Trouble::CleanRestart | Trouble::Sudden(Fault::Kill));
        let victims = Vec::from_iter(NODES.into_iter().filter(|&id| !restarts || id != SURVIVOR));
        let node = victims[random.usize(..victims.len())];
        Self { trouble, node, lasts: Duration::from_millis(random.u64(longest_ms / 8..longest_ms)) }
    }

    /// Returns once the cluster and every client have recovered.
    fn run(&self, cluster: &mut Cluster, workload: &mut Workload) -> Result<()> {
        let leaving = workload.replace_members()?;
        match self.trouble {
            Trouble::CleanRestart => cluster.stop(&[self.node])?,
            Trouble::Sudden(fault) => fault.inflict(cluster, self.node)?,
        }
        sleep(self.lasts);
        match self.trouble {
            Trouble::CleanRestart => cluster.start(&[self.node])?,
            Trouble::Sudden(fault) => fault.mend(cluster, self.node)?,
        }
        workload.await_recovery(cluster, &leaving)
    }
}

/// Each kind once, in a new order each time through.
fn long_plan(seconds: u64, random: &mut fastrand::Rng) -> Vec<Round> {
    let mut kinds = Vec::from(Fault::ALL.map(Trouble::Sudden));
    kinds.push(Trouble::CleanRestart);
    let deal = || {
        random.shuffle(&mut kinds);
        Vec::from_iter(kinds.iter().map(|&kind| Round::draw(kind, 8000, random)))
    };
    std::iter::repeat_with(deal).flatten().take((seconds / ROUND.as_secs()) as usize).collect()
}

fn short_plan(random: &mut fastrand::Rng) -> Vec<Round> {
    let kinds = [Fault::Kill, Fault::Pause, Fault::CutOffFromNodes];
    kinds.map(|kind| Round::draw(Trouble::Sudden(kind), 2500, random)).into()
}

#[test]
fn every_kind_of_client_outlasts_the_faults() -> Result<()> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>()).transpose();
    let seed = number(SEED_VARIABLE)?.unwrap_or(1);
    let mut random = fastrand::Rng::with_seed(seed);
    let Some(seconds) = number(SECONDS_VARIABLE)? else {
        return endure(&short_plan(&mut random), None);
    };
    ensure!(SECONDS.contains(&seconds), "{SECONDS_VARIABLE} must be in {SECONDS:?}");

    let (plan, mut figures) = (long_plan(seconds, &mut random), Figures::default());
    let start = Instant::now();
    let outcome = endure(&plan, Some(&mut figures));
    eprintln!("{}", figures.table());
    outcome?;
    eprintln!(
        "The histories are sound: seed {seed}, {} faults, {:.0?}",
        plan.len(),
        start.elapsed()
    );
    figures.check()
}

/// Without `figures` it is in a hurry: a fault follows as soon as all have recovered from the last.
fn endure(plan: &[Round], mut figures: Option<&mut Figures>) -> Result<()> {
    let binary = std::env::var(BINARY_VARIABLE).unwrap_or(BINARY.into());
    let mut cluster = Cluster::new(binary, THREE_COMBINED)?;
    let impatience = IMPATIENT_NODES.into_iter().filter(|_| figures.is_none());
    let settings = nodes::SETTINGS.into_iter().chain(SETTINGS).chain(impatience);
    settings.for_each(|(name, value)| cluster.set(name, value));
    cluster.secure()?;
    cluster.start_all()?;
    let mut workload = Workload::start(&mut cluster)?;
    figures::create_probed_topic(&mut cluster)?;

    let start = Instant::now();
    for (number, round) in (1..).zip(plan) {
        let name = format!("round {number}, at {:.0?}: {round:?}", start.elapsed());
        eprintln!("Beginning {name}");
        round.run(&mut cluster, &mut workload).context(name)?;
        if let Some(figures) = &mut figures {
            figures.sample(&mut cluster, &mut workload, start + ROUND * number)?;
        }
    }
    workload.finish(&mut cluster)
}
