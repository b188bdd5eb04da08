//! How closely each quota holds against clients that ignore their throttle times, and whose
//! connections are on two shards.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use harness::quotas::{CONNECTIONS, FETCHED_BYTES, MUTATIONS, PRODUCED_BYTES, REQUEST_TIME};
use harness::requests::{creatable, create_topics, fetch, produce};
use harness::{Batch, Client};
use kafka_protocol::messages::{ApiVersionsRequest, MetadataRequest};

use crate::broker::Broker;
use crate::lifecycle::Fact;
use crate::meter::process_seconds;

/// Short bursts, so that the lead-in uses them up.
pub const SETTINGS: &[(&str, &str)] =
    &[("quota.window.num", "2"), ("controller.quota.window.num", "1")];

const LEAD_IN: Duration = Duration::from_secs(2);
const WINDOW: Duration = Duration::from_secs(5);
const CLIENTS: i32 = 4;
const CLIENT_ID: &str = "limited";
const ENTITY: &str = "client-id=limited";
const TOPIC: &str = "quotas";
/// Enough for a Metadata request to cost far more than its trip through the kernel.
const PARTITIONS: i32 = 500;

pub fn measure(broker: &mut Broker) -> Result<Vec<Fact>> {
    let (address, pid, mut admin) = (broker.address(), broker.pid(), broker.client()?);
    admin.create_topic(TOPIC, PARTITIONS, &[])?;
    let mut facts = Vec::new();
    let mut hold = |entity, key, quota: f64, achieved: &dyn Fn() -> Result<f64>| {
        admin.set_quota(entity, key, Some(quota))?;
        facts.push((format!("Achieved under `{key}={quota}` (%)"), 100.0 * achieved()? / quota));
        admin.set_quota(entity, key, None)
    };
    let rate = |step: Step| Ok(drive(address, pid, step)?.0);

    let batch = Batch::of([vec![0; 20_000]]).encode();
    hold(ENTITY, PRODUCED_BYTES, 2e6, &|| {
        rate(&|client, partition| {
            let reply = client.call(9, &produce(TOPIC, [(partition, batch.clone())]))?;
            let is_written = reply.responses[0].partition_responses[0].error_code == 0;
            Ok(if is_written { batch.len() } else { 0 })
        })
    })?;
    hold(ENTITY, FETCHED_BYTES, 2e6, &|| {
        rate(&|client, partition| {
            let request = fetch(TOPIC, [(partition, 0)]).with_max_bytes(3 * batch.len() as i32);
            let topics = client.call(12, &request)?.responses;
            Ok(topics.iter().flat_map(|it| &it.partitions[0].records).map(|it| it.len()).sum())
        })
    })?;
    hold(ENTITY, REQUEST_TIME, 20.0, &|| {
        let all_topics = MetadataRequest::default().with_topics(None);
        let busy = drive(address, pid, &|client, _| client.call(12, &all_topics).map(|_| 1))?.1;
        let before = process_seconds(pid)?;
        thread::sleep(WINDOW);
        let idle = (process_seconds(pid)? - before) / WINDOW.as_secs_f64();
        eprintln!("Hotspool quotas: {busy:.3} cores under the quota, {idle:.3} without clients");
        Ok(100.0 * (busy - idle))
    })?;
    hold(ENTITY, MUTATIONS, 100.0, &|| {
        let request = create_topics([creatable("tried", 2, &[])]).with_validate_only(true);
        rate(&|client, _| Ok(2 * usize::from(client.call(7, &request)?.topics[0].error_code == 0)))
    })?;
    let connect = |_: &mut Client, _| {
        Ok(Client::connect(address)?.call(0, &ApiVersionsRequest::default()).is_ok().into())
    };
    hold("ip", CONNECTIONS, 100.0, &|| rate(&connect))?;
    admin.set_cluster(&[("max.connection.creation.rate", "100")])?;
    facts.push(("Achieved under `max.connection.creation.rate=100` (%)".into(), rate(&connect)?));
    Ok(facts)
}

/// Is given a connection and its number, and returns what it got done.
type Step<'a> = &'a (dyn Fn(&mut Client, i32) -> Result<usize> + Sync);

/// What the clients got done in a second, and how much of a core the broker's process used.
fn drive(address: SocketAddr, pid: u32, step: Step) -> Result<(f64, f64)> {
    let (done, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let run = |number| {
        let mut client = Client::connect(address)?.named(CLIENT_ID);
        while !is_over.load(Relaxed) {
            done.fetch_add(step(&mut client, number)?, Relaxed);
        }
        anyhow::Ok(())
    };
    let read_after = |pause| {
        thread::sleep(pause);
        anyhow::Ok((Instant::now(), done.load(Relaxed), process_seconds(pid)?))
    };
    thread::scope(|scope| {
        let clients = Vec::from_iter((0..CLIENTS).map(|number| scope.spawn(move || run(number))));
        let (before, after) = (read_after(LEAD_IN), read_after(WINDOW));
        is_over.store(true, Relaxed);
        clients.into_iter().try_for_each(|client| client.join().expect("it cannot panic"))?;
        let (before, after) = (before?, after?);
        let seconds = (after.0 - before.0).as_secs_f64();
        Ok(((after.1 - before.1) as f64 / seconds, (after.2 - before.2) / seconds))
    })
}
