//! Every transfer is applied exactly once, whatever is killed.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use harness::bank::nodes::{self, Duty, PARTITIONS};
use harness::bank::{Bank, GROUP, SHORT_SESSION, Stall, TOPICS, ended};
use harness::{Cluster, Library, Volume};

const KILLS_VARIABLE: &str = "HOTSPOOL_TRANSACTION_KILLS";
const IDS: [&str; 2] = ["north", "south"];

#[derive(Clone, Copy, Debug)]
enum Victim {
    Processor,
    StalledProcessor,
    Leader,
    TransactionCoordinator,
    GroupCoordinator,
}

const VICTIMS: [Victim; 5] = [
    Victim::TransactionCoordinator,
    Victim::StalledProcessor,
    Victim::Leader,
    Victim::GroupCoordinator,
    Victim::Processor,
];

#[test]
fn java_books_each_transfer_once_through_kills_and_a_power_cut() -> Result<()> {
    run(Library::Java, &["consumer.group.protocol=consumer"])
}

#[test]
fn confluent_kafka_books_each_transfer_once_through_kills_and_a_power_cut() -> Result<()> {
    run(Library::Librdkafka, SHORT_SESSION)
}

fn run(library: Library, settings: &[&str]) -> Result<()> {
    let kills = std::env::var(KILLS_VARIABLE).map_or(Ok(VICTIMS.len()), |count| count.parse())?;
    let volume = Volume::new("ext4", 4 << 30)?;
    let mut cluster = crate::three()?;
    for id in cluster.layout().ids() {
        cluster.set_on(id, "log.dirs", volume.path().join(id.to_string()).display());
    }
    cluster.start_all()?;
    let mut bank = Bank::open(&mut cluster, library)?;
    IDS.iter().try_for_each(|id| bank.hire(id, settings).map(drop))?;
    bank.await_progress(&mut cluster)?;

    let mut random = fastrand::Rng::with_seed(1);
    for (number, victim) in (1..=kills).zip(VICTIMS.into_iter().cycle()) {
        eprintln!("Beginning kill {number}, of the {victim:?}");
        kill(&mut cluster, &mut bank, victim, settings, &mut random)
            .with_context(|| format!("kill {number}, of the {victim:?}"))?;
    }

    // One transaction is sure to be open across the cut, and must still be able to commit.
    bank.stall(&mut cluster, IDS[0], Stall::BeforeEnding)?;
    cluster.cut_power(&volume)?;
    cluster.start_all()?;
    bank.working_as(IDS[0]).tell("go")?;
    bank.await_progress(&mut cluster).context("after the power cut")?;

    check_protocol(&mut cluster, &mut bank, library)?;
    bank.close(&mut cluster)
}

fn kill(
    cluster: &mut Cluster,
    bank: &mut Bank,
    victim: Victim,
    settings: &[&str],
    random: &mut fastrand::Rng,
) -> Result<()> {
    let id = IDS[random.usize(..IDS.len())];
    // Otherwise every kill would come just after a commit.
    sleep(Duration::from_millis(random.u64(..200)));
    let duty = match victim {
        Victim::Processor | Victim::StalledProcessor => {
            if let Victim::StalledProcessor = victim {
                bank.stall(cluster, id, Stall::BeforeEnding)?;
            }
            bank.working_as(id).kill()?;
            bank.hire(id, settings)?;
            return bank.await_progress(cluster);
        }
        Victim::Leader => Duty::Leader(TOPICS[random.usize(..2)], random.usize(..PARTITIONS)),
        Victim::TransactionCoordinator => Duty::TransactionCoordinator(id),
        Victim::GroupCoordinator => Duty::GroupCoordinator(GROUP),
    };
    let node = duty.node(cluster)?;
    cluster.kill(&[node])?;
    // The node returns at any stage of the failover, or only when the others have done without it.
    if random.bool() {
        sleep(Duration::from_millis(random.u64(..1000)));
        cluster.start(&[node])?;
        return bank.await_progress(cluster);
    }
    bank.await_progress(cluster)?;
    cluster.start(&[node])
}

/// Under KIP-890's protocol each transaction has an epoch of its own. Under the older one only a
/// new process, or a failure, takes a new one.
fn check_protocol(cluster: &mut Cluster, bank: &mut Bank, library: Library) -> Result<()> {
    let sample = |cluster: &mut Cluster, bank: &mut Bank| -> Result<_> {
        bank.stall(cluster, IDS[0], Stall::BeforeEnding)?;
        let state = cluster.wait_for("its state", |cluster| nodes::describe(cluster, IDS[0]))?;
        let processor = bank.working_as(IDS[0]);
        processor.tell("go")?;
        Ok((state.producer_epoch as usize, ended(processor, "commit"), ended(processor, "abort")))
    };
    let (first_epoch, first_commits, first_aborts) = sample(cluster, bank)?;
    bank.await_progress(cluster)?;
    let (epoch, commits, aborts) = sample(cluster, bank)?;
    let bumps = epoch - first_epoch;
    let is_expected = match library {
        Library::Java => bumps >= commits - first_commits,
        Library::Librdkafka => bumps <= aborts - first_aborts,
    };
    ensure!(is_expected, "the epoch rose by {bumps} in {} commits", commits - first_commits);
    Ok(())
}
