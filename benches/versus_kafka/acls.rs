//! What access control costs: Hotspool with 10,000 ACLs, against Hotspool without an authorizer.
//!
//! The difference is smaller than the machine's drift, so both run and take turns under load, and
//! the figure is the median of the rounds' ratios.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use harness::acls::{ALL, AUTHORIZER, READ, WRITE, allow, deny, topic};
use harness::requests::{self, creatable};
use harness::{Batch, Client, encode_request, frame};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::{FetchRequest, ProduceRequest};
use kafka_protocol::protocol::Request;
use uuid::Uuid;

use crate::broker::{Broker, Product, Setup};
use crate::lifecycle::Fact;
use crate::meter;
use crate::sample::median;

const ACLS: usize = 10_000;
const TOPICS: usize = 100;
const PRODUCE_VERSION: i16 = 13;
const FETCH_VERSION: i16 = 18;
const LEAD_IN: Duration = Duration::from_millis(50);
/// Long enough to touch all of a small budget, which costs more than any check.
const WARM_UP: Duration = Duration::from_secs(2);
const SMALL_MEMORY: (&str, &str) = ("hotspool.memory.bytes", "536870912");

/// The second lets the benchmark write ACLs without being a super user. Its topics all have some.
const GUARDED: &[(&str, &str)] =
    &[AUTHORIZER, ("allow.everyone.if.no.acl.found", "true"), SMALL_MEMORY];

const LOADS: [&str; 3] =
    ["Fetch from 100 topics without a session", "Produce to 100 topics", "Produce to 1 topic"];

pub fn measure(setup: Setup) -> Result<Vec<Fact>> {
    if setup.product != Product::Hotspool {
        return Ok(Vec::new());
    }
    let plain = Setup { settings: &[SMALL_MEMORY], ..setup }.start()?;
    let guarded = Setup { settings: GUARDED, ..setup }.start()?;
    guarded.client()?.add_acls(acls())?;
    let (brokers, ids) = ([&plain, &guarded], [create_topics(&plain)?, create_topics(&guarded)?]);
    let shares = [
        // First, while the cache still holds each topic's one record.
        share(brokers, 10, FETCH_VERSION, ids.each_ref().map(|ids| fetch(ids)))?.0,
        produce_share(brokers, &ids, 50, TOPICS)?,
        produce_share(brokers, &ids, 200, 1)?,
    ];
    let label =
        |load| format!("{load}, with {ACLS} ACLs (% of the requests per CPU-second with none)");
    Ok(LOADS.into_iter().map(label).zip(shares).collect())
}

fn name(number: usize) -> String {
    format!("team-{:03}.events-{number:05}", number % 250)
}

/// Half are literal and half prefixed. The benchmark's own rights come by both kinds, and each of its
/// topics is covered by others' ACLs too.
fn acls() -> impl Iterator<Item = AclCreation> {
    (0..ACLS).map(|number| {
        let (name, user) = (name(number / 2), format!("service-{number}"));
        let (literal, team) = (topic(&name), topic(&name[..9]).prefixed());
        match (number / 2 < TOPICS, number % 4) {
            (true, 0) => allow("ANONYMOUS", ALL, literal),
            (true, 3) => allow("ANONYMOUS", ALL, team),
            (_, 0) => allow(&user, WRITE, literal),
            (_, 1) => allow(&user, READ, team),
            (_, 2) => deny(&user, WRITE, literal),
            _ => allow(&user, READ, literal.prefixed()),
        }
    })
}

/// Each gets one record.
fn create_topics(broker: &Broker) -> Result<Vec<Uuid>> {
    let mut client = broker.client()?;
    let creating =
        requests::create_topics((0..TOPICS).map(|number| creatable(&name(number), 1, &[])));
    let ids = Vec::from_iter(client.call(7, &creating)?.topics.iter().map(|it| it.topic_id));
    client.call(PRODUCE_VERSION, &produce(&ids))?;
    ensure!(stored_records(broker, &ids)? == TOPICS, "the first records were refused");
    Ok(ids)
}

fn stored_records(broker: &Broker, ids: &[Uuid]) -> Result<usize> {
    let ends = broker.client()?.call(FETCH_VERSION, &fetch(ids))?.responses;
    Ok(ends.iter().map(|topic| topic.partitions[0].high_watermark).sum::<i64>() as usize)
}

fn produce_share(
    brokers: [&Broker; 2],
    ids: &[Vec<Uuid>; 2],
    connections: usize,
    topics: usize,
) -> Result<f64> {
    let stored = |side: usize| stored_records(brokers[side], &ids[side]);
    let before = [stored(0)?, stored(1)?];
    let requests = ids.each_ref().map(|ids| produce(&ids[..topics]));
    let (share, sent) = share(brokers, connections, PRODUCE_VERSION, requests)?;
    for side in 0..2 {
        ensure!(stored(side)? == before[side] + sent[side] * topics, "records were refused");
    }
    Ok(share)
}

/// The second broker's rate in percent of the first's, and how many requests each was sent.
fn share(
    brokers: [&Broker; 2],
    connections: usize,
    version: i16,
    requests: [impl Request; 2],
) -> Result<(f64, [usize; 2])> {
    let options = brokers[0].setup.options;
    let mut sent = [0; 2];
    let mut round = |first: usize, duration| {
        let mut rates = [0.0; 2];
        for side in [first, 1 - first] {
            let (broker, request) = (brokers[side], &requests[side]);
            let (rate, count) = drive(broker, connections, version, request, duration)?;
            (rates[side], sent[side]) = (rate, sent[side] + count);
        }
        eprintln!("Requests per CPU-second: {:.0} without ACLs, {:.0} with", rates[0], rates[1]);
        anyhow::Ok(100.0 * rates[1] / rates[0])
    };
    round(0, WARM_UP)?;
    let shares =
        (0..=6 * options.runs as usize).map(|number| round(number % 2, options.seconds / 6));
    Ok((median(shares.collect::<Result<Vec<_>>>()?), sent))
}

/// One small record for each topic, so that the checks weigh as much as they can.
fn produce(ids: &[Uuid]) -> ProduceRequest {
    let mut request = requests::produce("", [(0, Batch::of([vec![0; 100]]).encode())]);
    let one = request.topic_data.remove(0);
    request.with_topic_data(ids.iter().map(|&id| one.clone().with_topic_id(id)).collect())
}

fn fetch(ids: &[Uuid]) -> FetchRequest {
    let mut request = requests::fetch("", [(0, 0)]);
    let one = request.topics.remove(0);
    request.with_topics(ids.iter().map(|&id| one.clone().with_topic_id(id)).collect())
}

/// Keeps the request in flight on each connection. Returns its rate, and how often it was sent.
fn drive(
    broker: &Broker,
    connections: usize,
    version: i16,
    request: &impl Request,
    duration: Duration,
) -> Result<(f64, usize)> {
    let frame = frame(&encode_request(version, 0, request)?);
    let mut clients: Vec<Client> =
        (0..connections).map(|_| broker.client()).collect::<Result<_>>()?;
    let mut run = |duration| {
        let (end, mut answered) = (Instant::now() + duration, 0);
        clients.iter_mut().try_for_each(|client| client.send_raw(&frame))?;
        loop {
            let goes_on = Instant::now() < end;
            for client in &mut clients {
                client.receive_raw()?.context("the broker closed a connection")?;
                answered += 1;
                if goes_on {
                    client.send_raw(&frame)?;
                }
            }
            if !goes_on {
                return anyhow::Ok(answered);
            }
        }
    };
    let unmeasured = run(LEAD_IN)?;
    let (measured, cost) = meter::measure(&broker.pids(), || run(duration))?;
    Ok((measured as f64 / cost.broker_seconds, unmeasured + measured))
}
