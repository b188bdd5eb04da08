//! How long a real producer's writes stand still when a broker of three is lost.

use std::collections::BTreeSet;
use std::time::SystemTime;

use anyhow::Result;
use harness::{Client, Library, Orders, PartitionView, Payments, wait_for};
use kafka_protocol::messages::ElectLeadersRequest;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::broker::Broker;
use crate::lifecycle::Fact;
use crate::sample::median;
use crate::topic::Topic;

const PARTITION_COUNTS: [usize; 2] = [12, 1000];
/// With 1,000 partitions, each gets a record every half second.
const RECORDS_PER_SECOND: u32 = 2000;
const ON_DEFAULTS: Orders = Orders {
    library: Library::Java,
    payer: "failover",
    records_per_second: RECORDS_PER_SECOND,
    value_bytes: 100,
    settings: &[],
};
/// On its default, the client would wait for a silent broker for 30 s.
const IMPATIENT: Orders = Orders { settings: &["request.timeout.ms=1000"], ..ON_DEFAULTS };
/// Records before the fault, which warm the client's JVM.
const LEAD_IN_RECORDS: usize = 5 * RECORDS_PER_SECOND as usize;

#[derive(Clone, Copy)]
struct Loss {
    is_silent: bool,
    is_controller: bool,
}

pub fn measure(broker: &mut Broker) -> Result<Vec<Fact>> {
    let mut facts = Vec::new();
    for partitions in PARTITION_COUNTS {
        let topic = Topic::create(broker, partitions)?;
        for (is_silent, is_controller) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let fault = if is_silent { "SIGSTOP" } else { "`kill -9`" };
            let victim = if is_controller { "a leader that is the controller" } else { "a leader" };
            let label = format!("Writes resume after {fault} of {victim}, {partitions} partitions");
            let mut seconds = Vec::new();
            for _ in 0..broker.setup.options.runs {
                let outage = outage_seconds(broker, &topic, Loss { is_silent, is_controller })?;
                eprintln!("{} failover: {label}: {outage:.2} s", broker.setup.product);
                seconds.push(outage);
            }
            let longest = seconds.iter().copied().fold(0.0, f64::max);
            facts.push((format!("{label}, median (s)"), median(seconds)));
            facts.push((format!("{label}, longest (s)"), longest));
        }
        topic.delete(broker)?;
    }
    Ok(facts)
}

/// From the fault until every partition has acknowledged a record that was sent after it.
fn outage_seconds(broker: &mut Broker, topic: &Topic, loss: Loss) -> Result<f64> {
    let partitions = balance(broker, topic)?;
    let addresses = [1, 2, 3].map(|id| broker.address_of(id).to_string());
    let orders = if loss.is_silent { IMPATIENT } else { ON_DEFAULTS };
    let mut producer = Payments::send(&addresses.join(","), &topic.name, partitions, orders)?;
    let mut acknowledged = 0;
    wait_for("the lead-in", || {
        acknowledged += producer.receipts()?.len();
        Ok((acknowledged >= LEAD_IN_RECORDS).then_some(()))
    })?;
    await_writes(&mut producer, partitions, SystemTime::now())?;

    let controller = wait_for("a controller", || broker.client()?.quorum())?.leader;
    let victim = if loss.is_controller { controller } else { controller % 3 + 1 };
    let pid = Pid::from_raw(broker.pids()[victim as usize - 1] as i32);
    kill(pid, if loss.is_silent { Signal::SIGSTOP } else { Signal::SIGKILL })?;
    let fault = SystemTime::now();
    let resumed = await_writes(&mut producer, partitions, fault)?;

    // A new process would leave Kafka cold, so a silent one is woken.
    match loss.is_silent {
        true => kill(pid, Signal::SIGCONT)?,
        false => broker.crash_and_restart(victim)?,
    }
    producer.finish()?;
    Ok(resumed.duration_since(fault)?.as_secs_f64())
}

/// When the last partition acknowledged its first record from after `start`.
fn await_writes(
    producer: &mut Payments,
    partitions: usize,
    start: SystemTime,
) -> Result<SystemTime> {
    let mut stalled: BTreeSet<_> = (0..partitions).collect();
    wait_for("writes to every partition", || {
        let mut fresh = producer.receipts()?.into_iter().filter(|receipt| receipt.sent > start);
        let last = fresh.find(|receipt| stalled.remove(&receipt.partition) && stalled.is_empty());
        Ok(last.map(|receipt| receipt.received))
    })
}

/// Gives every broker its third of the partitions back, and returns how many there are.
fn balance(broker: &Broker, topic: &Topic) -> Result<usize> {
    let preferred = ElectLeadersRequest::default().with_topic_partitions(None);
    wait_for("the preferred leaders", || {
        let mut views = Vec::new();
        for id in 1..=3 {
            views.push(Client::connect(broker.address_of(id))?.partitions(&topic.name)?);
        }
        views.dedup();
        let [Some(partitions)] = &views[..] else { return Ok(None) };
        if !partitions.iter().all(PartitionView::is_in_sync) {
            return Ok(None);
        }
        if partitions.iter().all(PartitionView::has_preferred_leader) {
            return Ok(Some(partitions.len()));
        }
        broker.client()?.call(2, &preferred).map(|_| None)
    })
}
