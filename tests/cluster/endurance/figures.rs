//! What the nodes use and how fast they answer, sampled in the calm at the end of each round.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use harness::{Batch, Cluster};

use super::flatness::{DESCRIPTORS, DISK, LATENCY, MEMORY, MIDDLE_HALF, Rule, typical};
use super::workload::{KEPT_WHOLE, Workload};
use super::{NODES, SURVIVOR};
use crate::load::ON_THREE_BROKERS;
use crate::topics;

const PROBED: &str = "probes";
const PROBES_PER_PARTITION: usize = 15;
const LEAST_CALM: Duration = Duration::from_secs(1);
const MIB: f64 = (1 << 20) as f64;

#[derive(Default)]
pub struct Figures {
    series: BTreeMap<String, (Rule, Vec<f64>)>,
}

pub fn create_probed_topic(cluster: &mut Cluster) -> Result<()> {
    let replicas = &ON_THREE_BROKERS[..NODES.len()];
    let settings = [("retention.ms", "45000"), ("message.timestamp.type", "LogAppendTime")];
    topics::create_with(cluster, PROBED, replicas, &settings)
}

impl Figures {
    /// Lets the cluster run in peace until the round's end, and samples it then.
    pub fn sample(
        &mut self,
        cluster: &mut Cluster,
        workload: &mut Workload,
        end: Instant,
    ) -> Result<()> {
        let calm = SystemTime::now();
        sleep(end.saturating_duration_since(Instant::now()).max(LEAST_CALM));
        let mut samples = vec![
            ("Latency, acks=all".to_owned(), LATENCY, typical_ms(&probe(cluster)?)),
            (
                "Latency, end to end".into(),
                LATENCY,
                typical_ms(&workload.followed.delays_since(calm)?),
            ),
            (
                format!("Memory, node {SURVIVOR}"),
                MEMORY,
                Some(resident_mib(cluster.pid(SURVIVOR))?),
            ),
        ];
        for id in NODES {
            let open = std::fs::read_dir(format!("/proc/{}/fd", cluster.pid(id)))?.count();
            let bytes: u64 = cluster.log_dirs(id).iter().map(|it| allocated_bytes(it)).sum();
            samples.push((format!("Descriptors, node {id}"), DESCRIPTORS, Some(open as f64)));
            samples.push((format!("Disk, node {id}"), DISK, Some(bytes as f64 / MIB)));
        }
        let mut line = String::from("Sampled:");
        for (name, rule, sample) in samples {
            // A latency that could not be measured counts against the run.
            let sample = sample.unwrap_or(f64::INFINITY);
            line += &format!(" {name}: {sample:.1};");
            self.series.entry(name).or_insert((rule, Vec::new())).1.push(sample);
        }
        eprintln!("{line}");
        Ok(())
    }

    pub fn table(&self) -> String {
        let mut table = String::from("| Figure | Unit | Second quarter | Last quarter | Limit |\n");
        table += "|---|---|--:|--:|--:|\n";
        for (name, (rule, samples)) in &self.series {
            if let Some(it) = rule.judge(samples) {
                let (unit, early, late, limit) = (rule.unit, it.early, it.late, it.limit);
                table += &format!("| {name} | {unit} | {early:.1} | {late:.1} | {limit:.1} |\n");
            }
        }
        table
    }

    pub fn check(&self) -> Result<()> {
        self.series.iter().try_for_each(|(name, (rule, samples))| {
            let verdict = rule.judge(samples).context("there are too few samples")?;
            ensure!(
                verdict.limit.is_finite() && verdict.is_flat(),
                "not flat: {name}: {samples:.1?}"
            );
            Ok(())
        })
    }
}

fn typical_ms(times: &[Duration]) -> Option<f64> {
    typical(&Vec::from_iter(times.iter().map(|time| time.as_secs_f64() * 1e3)), MIDDLE_HALF)
}

/// How long single records take. Those that meet a change of leader are left out.
fn probe(cluster: &mut Cluster) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    for (index, partition) in (0..).zip(cluster.await_in_sync(PROBED)?) {
        let mut client = cluster.client(partition.leader.expect("it is in sync"))?;
        for _ in 0..PROBES_PER_PARTITION {
            let (batch, start) = (Batch::of(["probe"]), Instant::now());
            times.extend(client.produce(PROBED, index, &batch).ok().map(|_| start.elapsed()));
        }
    }
    Ok(times)
}

fn resident_mib(pid: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

/// Without the topics that are kept whole. Files may vanish meanwhile.
fn allocated_bytes(directory: &Path) -> u64 {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let is_kept = |name: &str| name.rsplit_once('-').is_some_and(|it| KEPT_WHOLE.contains(&it.0));
    let counted = entries.filter(|entry| !is_kept(&entry.file_name().to_string_lossy()));
    counted
        .map(|entry| match entry.metadata() {
            Ok(found) if found.is_dir() => allocated_bytes(&entry.path()),
            Ok(found) => found.blocks() * 512,
            Err(_) => 0,
        })
        .sum()
}
