//! What single requests cost as the number of topics, or the length of a log, grows tenfold.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use harness::requests::{creatable, create_topics, delete_topics, list_offsets, text, topic_name};
use harness::{Client, wait_for};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeLogDirsRequest, MetadataRequest};

use crate::broker::{Broker, Product};
use crate::lifecycle::{Fact, resident_megabytes};
use crate::load::{Bound, Shape};
use crate::meter;
use crate::rows::HOT;
use crate::sample::median;
use crate::topic::Topic;

const TOPIC_COUNTS: [u64; 2] = [1_000, 10_000];
const CREATED_AT_ONCE: usize = 500;
const DESCRIBED_AT_ONCE: usize = 100;
const TOPIC_RESOURCE: i8 = 2;
const LOG_BYTES: [u64; 2] = [500_000_000, 5_000_000_000];
const LARGEST_TIMESTAMP: i64 = -3;

/// Sends a request, and checks that its reply covers so many topics.
type Call = fn(&mut Client, usize) -> Result<()>;

const CALLS: [(&str, Call); 5] = [
    ("Metadata of all topics", all_metadata),
    ("Metadata of one topic", one_metadata),
    ("DescribeConfigs of 100 topics", configs),
    ("DescribeLogDirs", log_dirs),
    ("Creating and deleting a topic", create_and_delete),
];

pub fn topics(broker: &mut Broker) -> Result<Vec<Fact>> {
    let (mut client, mut facts, mut created) = (broker.client()?, Vec::new(), 0);
    for count in TOPIC_COUNTS.map(|count| broker.setup.options.scaled(count) as usize) {
        let names = Vec::from_iter((created..count).map(name));
        let ((), cost) = meter::measure(&broker.pids(), || {
            names.chunks(CREATED_AT_ONCE).try_for_each(|names| create(&mut client, names))
        })?;
        created = count;
        let mut note = |what: &str, figure| facts.push((format!("{what}, {count} topics"), figure));
        note(
            "Creating a topic among many (CPU µs)",
            1e6 * cost.broker_seconds / names.len() as f64,
        );
        meter::wait_until_idle(&broker.pids())?;
        for (what, call) in CALLS {
            note(&format!("{what} (CPU µs)"), cpu_micros(broker, || call(&mut client, count))?);
        }
        note("Resident memory (MB)", resident_megabytes(broker)?);
    }
    Ok(facts)
}

fn name(number: usize) -> String {
    format!("team-{:03}.events-{number:05}", number % 250)
}

/// Returns once the last of them answers.
fn create(client: &mut Client, names: &[String]) -> Result<()> {
    let reply = client.call(7, &create_topics(names.iter().map(|it| creatable(it, 1, &[]))))?;
    ensure!(reply.topics.iter().all(|topic| topic.error_code == 0), "a topic was refused");
    names.last().map_or(Ok(()), |last| client.await_leaders(last, 1))
}

fn all_metadata(client: &mut Client, count: usize) -> Result<()> {
    let listed = client.call(12, &MetadataRequest::default().with_topics(None))?.topics.len();
    ensure!(listed >= count, "{listed} of {count} topics are listed");
    Ok(())
}

fn one_metadata(client: &mut Client, count: usize) -> Result<()> {
    let asked = topic_name(&name(fastrand::usize(..count)));
    let topics = vec![MetadataRequestTopic::default().with_name(Some(asked))];
    let reply = client.call(12, &MetadataRequest::default().with_topics(Some(topics)))?;
    ensure!(reply.topics[0].partitions.len() == 1, "{reply:?}");
    Ok(())
}

fn configs(client: &mut Client, count: usize) -> Result<()> {
    let resources = (0..count.min(DESCRIBED_AT_ONCE)).map(|number| {
        DescribeConfigsResource::default()
            .with_resource_type(TOPIC_RESOURCE)
            .with_resource_name(text(&name(number)))
            .with_configuration_keys(None)
    });
    let request = DescribeConfigsRequest::default().with_resources(resources.collect());
    let reply = client.call(4, &request)?;
    ensure!(reply.results.iter().all(|it| !it.configs.is_empty()), "a topic has no settings");
    Ok(())
}

fn log_dirs(client: &mut Client, count: usize) -> Result<()> {
    let reply = client.call(4, &DescribeLogDirsRequest::default().with_topics(None))?;
    let listed = reply.results[0].topics.len();
    ensure!(listed >= count, "{listed} of {count} topics are listed");
    Ok(())
}

fn create_and_delete(client: &mut Client, _: usize) -> Result<()> {
    let name = format!("passing-{:016x}", fastrand::u64(..));
    client.create(creatable(&name, 1, &[]))?;
    let reply = client.call(5, &delete_topics([name.as_str()]))?;
    ensure!(reply.responses[0].error_code == 0, "{reply:?}");
    Ok(())
}

pub fn lookups(broker: &mut Broker) -> Result<Vec<Fact>> {
    let (mut client, mut facts) = (broker.client()?, Vec::new());
    for bytes in LOG_BYTES.map(|bytes| broker.setup.options.scaled(bytes)) {
        let topic = Topic::create(broker, 1)?;
        topic.generator(broker, Shape { producers: 4, ..HOT })?.run(Bound::bytes(bytes))?;
        let mut time_found_for = |time| {
            let mut reply = client.call(7, &list_offsets(&topic.name, [(0, time)]))?;
            anyhow::Ok(reply.topics[0].partitions.remove(0).timestamp)
        };
        let last = wait_for("the log's last time", || {
            Ok(Some(time_found_for(LARGEST_TIMESTAMP)?).filter(|&time| time > 0))
        })?;
        let times = time_found_for(0)?..=last;
        let micros = cpu_micros(broker, || {
            let asked = fastrand::i64(times.clone());
            let found = time_found_for(asked)?;
            ensure!((asked..=last).contains(&found), "{found} was found for {asked}");
            Ok(())
        })?;
        facts.push((format!("A look-up by time (CPU µs), {} GB", bytes as f64 / 1e9), micros));
        topic.delete(broker)?;
    }
    Ok(facts)
}

/// The broker's CPU for one call, with one under way at a time.
fn cpu_micros(broker: &Broker, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let options = broker.setup.options;
    let mut run = |duration: Duration| {
        let (calls, cost) = meter::measure(&broker.pids(), || {
            let (end, mut calls) = (Instant::now() + duration, 0);
            while Instant::now() < end {
                call()?;
                calls += 1;
            }
            Ok(calls)
        })?;
        Ok(1e6 * cost.broker_seconds / f64::from(calls))
    };
    let slice = options.seconds / 4;
    run(if broker.setup.product == Product::Kafka { options.jvm_warm_up / 8 } else { slice })?;
    Ok(median((0..options.runs).map(|_| run(slice)).collect::<Result<_>>()?))
}
