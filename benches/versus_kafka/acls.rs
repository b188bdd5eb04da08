//! What access control costs: Hotspool with 10,000 ACLs, against Hotspool without an authorizer.
//!
//! The difference is smaller than the machine's drift, so the two take turns in short runs, and the
//! figure is the median of the rounds' ratios.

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
const LEAD_IN: Duration = Duration::from_millis(200);

/// The second lets the benchmark write ACLs without being a super user. Its topics all have some.
const SETTINGS: &[(&str, &str)] = &[AUTHORIZER, ("allow.everyone.if.no.acl.found", "true")];

const LOADS: [&str; 3] =
    ["Produce to 1 topic", "Produce to 100 topics", "Fetch from 100 topics without a session"];

pub fn measure(setup: Setup) -> Result<Vec<Fact>> {
    if setup.product != Product::Hotspool {
        return Ok(Vec::new());
    }
    let mut shares: [Vec<f64>; LOADS.len()] = Default::default();
    for round in 0..=2 * setup.options.runs {
        let plain = || setup.start()?.attend(|broker| rates(broker, false));
        let guarded =
            || Setup { settings: SETTINGS, ..setup }.start()?.attend(|it| rates(it, true));
        let (without, with) = match round % 2 {
            0 => (plain()?, guarded()?),
            _ => guarded().and_then(|with| Ok((plain()?, with)))?,
        };
        eprintln!("Requests per CPU-second: {without:.0?} without ACLs, {with:.0?} with");
        for (load, shares) in shares.iter_mut().enumerate() {
            shares.push(100.0 * with[load] / without[load]);
        }
    }
    let label =
        |load| format!("{load}, with {ACLS} ACLs (% of the requests per CPU-second with none)");
    Ok(LOADS.into_iter().map(label).zip(shares.map(median)).collect())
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

/// Requests per CPU-second, for each of the loads.
fn rates(broker: &mut Broker, with_acls: bool) -> Result<[f64; LOADS.len()]> {
    let mut client = broker.client()?;
    let creating =
        requests::create_topics((0..TOPICS).map(|number| creatable(&name(number), 1, &[])));
    let created = client.call(7, &creating)?.topics;
    let ids = Vec::from_iter(created.iter().map(|topic| topic.topic_id));
    if with_acls {
        client.add_acls(acls())?;
    }
    let first = client.call(PRODUCE_VERSION, &produce(&ids))?.responses;
    ensure!(first.iter().all(|it| it.partition_responses[0].error_code == 0), "{first:?}");
    meter::wait_until_idle(&broker.pids())?;

    let fetching = fetch(&ids);
    let fetched = client.call(FETCH_VERSION, &fetching)?.responses;
    ensure!(fetched.iter().all(|it| it.partitions[0].high_watermark == 1), "{fetched:?}");
    let (fetches, _) = drive(broker, 10, FETCH_VERSION, &fetching)?;
    let (to_one, sent_to_one) = drive(broker, 200, PRODUCE_VERSION, &produce(&ids[..1]))?;
    let (to_all, sent_to_all) = drive(broker, 50, PRODUCE_VERSION, &produce(&ids))?;

    let ends = client.call(FETCH_VERSION, &fetching)?.responses;
    let records: i64 = ends.iter().map(|topic| topic.partitions[0].high_watermark).sum();
    let sent = sent_to_one + (1 + sent_to_all) * TOPICS;
    ensure!(records as usize == sent, "{sent} records were sent, and {records} stored");
    Ok([to_one, to_all, fetches])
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
    let (measured, cost) =
        meter::measure(&broker.pids(), || run(broker.setup.options.seconds / 5))?;
    Ok((measured as f64 / cost.broker_seconds, unmeasured + measured))
}
