//! Twenty Java share consumers on one partition get every record accepted, and none again after its
//! acceptance was confirmed, while consumers and brokers are killed.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use harness::groups::Host;
use harness::shares::{BRISK, FROM_THE_START, Progress, Workers};
use harness::{Batch, Cluster, Orders, Payments, Receipt};

use crate::faults::IMPATIENT_NODES;
use crate::load::{SMALL, TOPIC};
use crate::{BINARY, THREE_COMBINED, topics};

const ROUNDS_VARIABLE: &str = "HOTSPOOL_SHARE_ROUNDS";
const GROUP: &str = "billing";
const DELIVERY_LIMIT: i16 = 10;
const LASTING_WORKERS: usize = 15;
const DOOMED_WORKERS: usize = 5;

/// Each has one partition. Its leader is the records', the share state's or the group's.
const VICTIMS: [&str; 3] = [TOPIC, "__share_group_state", "__consumer_offsets"];

/// Locks outlast the test, so a dead consumer's records must be released as its connection closes.
const SETTINGS: [(&str, &str); 4] = [
    ("offsets.topic.num.partitions", "1"),
    ("group.share.heartbeat.interval.ms", "1000"),
    ("group.share.record.lock.duration.ms", "600000"),
    ("group.share.max.record.lock.duration.ms", "600000"),
];
const IMPATIENT: &str = "reconnect.backoff.max.ms=500 retry.backoff.max.ms=500";

struct Trial {
    cluster: Cluster,
    workers: Workers,
    everyone: Vec<String>,
    /// It is killed in every round.
    doomed: Host,
    producer: Payments,
    receipts: Vec<Receipt>,
    poisons: Vec<i64>,
}

#[test]
fn twenty_consumers_share_a_partition_through_kills() -> Result<()> {
    let rounds = std::env::var(ROUNDS_VARIABLE).map_or(Ok(VICTIMS.len()), |count| count.parse())?;
    let mut cluster = Cluster::new(BINARY, THREE_COMBINED)?;
    IMPATIENT_NODES.into_iter().for_each(|(name, value)| cluster.set(name, value));
    BRISK.into_iter().chain(SETTINGS).for_each(|(name, value)| cluster.set(name, value));
    cluster.set("group.share.delivery.count.limit", DELIVERY_LIMIT);
    cluster.start_all()?;
    topics::create(&mut cluster, TOPIC, &[&[1, 2, 3]])?;
    cluster.any_client()?.set_group(GROUP, &[FROM_THE_START])?;

    let mut workers = Workers::new(cluster.bootstrap(), DELIVERY_LIMIT)?;
    let (lasting, doomed) = (workers.start()?, workers.start()?);
    let orders = Orders { records_per_second: 50, value_bytes: 16, ..SMALL };
    let producer = Payments::send(&cluster.bootstrap(), TOPIC, 1, orders)?;
    let (everyone, receipts, poisons) = Default::default();
    let mut trial = Trial { cluster, workers, everyone, doomed, producer, receipts, poisons };
    trial.hire(lasting, LASTING_WORKERS)?;
    trial.hire(doomed, DOOMED_WORKERS)?;
    trial.await_records_for(LASTING_WORKERS + DOOMED_WORKERS)?;
    for (number, victim) in (1..=rounds).zip(VICTIMS.into_iter().cycle()) {
        let name = format!("round {number}: the leader of {victim}");
        eprintln!("Beginning {name}");
        trial.round(victim).context(name)?;
    }
    trial.finish()
}

impl Trial {
    fn hire(&mut self, host: Host, count: usize) -> Result<()> {
        for _ in 0..count {
            let name = self.workers.join(host, GROUP, &format!("{TOPIC} {IMPATIENT}"))?;
            self.workers.order(&name, "work")?;
            self.everyone.push(name);
        }
        Ok(())
    }

    /// Waits until each of the newest workers has been given a record.
    fn await_records_for(&mut self, count: usize) -> Result<()> {
        self.workers.wait_for("every worker to get a record", |workers| {
            let mut newest = self.everyone.iter().rev().take(count);
            Ok(newest.all(|name| !workers.got(name).is_empty()).then_some(()))
        })
    }

    /// The consumers die with records in their hands, and the broker amid a poison's deliveries.
    fn round(&mut self, victim: &str) -> Result<()> {
        let broker = self.cluster.await_in_sync(victim)?[0].leader.expect("it is in sync");
        self.workers.ask(&self.everyone[self.everyone.len() - 1], "take")?;
        let poison = send(&mut self.cluster, "poison")?;
        self.poisons.push(poison);
        self.workers.kill(self.doomed)?;
        self.workers.wait_for("the poison's delivery", |workers| {
            Ok(workers.history(GROUP).counts(poison).first().map(drop))
        })?;
        self.cluster.kill(&[broker])?;
        self.doomed = self.workers.start()?;
        self.hire(self.doomed, DOOMED_WORKERS)?;

        self.receipts.extend(self.producer.receipts()?);
        let later = self.receipts.len() as i64 + 20;
        await_progress(&self.cluster, &mut self.workers, |it| it.start_offset > later.max(poison))?;
        self.await_records_for(DOOMED_WORKERS)?;
        self.cluster.start(&[broker])?;
        VICTIMS.iter().try_for_each(|topic| self.cluster.await_in_sync(topic).map(drop))
    }

    fn finish(self) -> Result<()> {
        let Self {
            mut cluster, mut workers, everyone, producer, mut receipts, mut poisons, ..
        } = self;
        receipts.extend(producer.finish()?);
        poisons.push(send(&mut cluster, "poison")?);
        await_progress(&cluster, &mut workers, |it| it.lag == 0)?;

        // Whatever the disks still have as undelivered comes before the last record.
        cluster.kill(&cluster.running())?;
        cluster.start_all()?;
        VICTIMS.iter().try_for_each(|topic| cluster.await_in_sync(topic).map(drop))?;
        let last = send(&mut cluster, "last")?;
        workers.wait_for("the last record", |all| {
            Ok(all.history(GROUP).is_settled(last).then_some(()))
        })?;

        let history = workers.history(GROUP);
        ensure!(last as usize == receipts.len() + poisons.len(), "the log ends at {last}");
        for offset in (0..last).filter(|offset| !poisons.contains(offset)) {
            ensure!(history.is_settled(offset), "{offset} came {:?}", history.counts(offset));
        }
        // Only these could have been caught coming again. A kill takes a few confirmations with it.
        let confirmed = (0..last).filter(|&offset| history.is_confirmed(offset)).count();
        eprintln!("Of {last} records, {confirmed} had their acceptance confirmed");
        ensure!(confirmed > last as usize / 2, "too few acceptances were confirmed");
        // A change of leader can use up a delivery that nobody sees.
        let counts = Vec::from_iter(poisons.iter().map(|&offset| history.counts(offset)));
        ensure!(counts.concat().contains(&DELIVERY_LIMIT), "the poisons came {counts:?}");
        let got = everyone.iter().flat_map(|name| workers.got(name));
        let values = BTreeMap::from_iter(got.map(|(delivery, value)| (delivery.offset, value)));
        for Receipt { offset, payer, number, .. } in receipts {
            let value = offset.map(|offset| values[&(offset as i64)]);
            let sent = [payer, number.to_string()];
            ensure!(
                value.is_none_or(|it| it.split(' ').take(2).eq(&sent)),
                "{sent:?} is {value:?}"
            );
        }
        Ok(())
    }
}

/// Returns its offset. The preferred leader may take over at any moment.
fn send(cluster: &mut Cluster, value: &'static str) -> Result<i64> {
    let producer_id = cluster.any_client()?.producer_id()?;
    let batch = Batch::of([value]).producer(producer_id, 0, 0);
    harness::wait_for("a record to be taken", || {
        let leader = topics::leader(cluster, TOPIC, 0)?;
        Ok(cluster.client(leader)?.produce(TOPIC, 0, &batch).ok())
    })
}

fn await_progress(
    cluster: &Cluster,
    workers: &mut Workers,
    is_reached: impl Fn(&Progress) -> bool,
) -> Result<()> {
    workers.wait_for("the group to move on", |_| {
        let coordinator = cluster.any_client()?.coordinator(GROUP)?;
        let Some(id) = coordinator.filter(|id| cluster.running().contains(id)) else {
            return Ok(None);
        };
        Ok(cluster.client(id)?.share_progress(GROUP)?.values().any(&is_reached).then_some(()))
    })
}
