//! The metrics of requests, connections, topics and transactions.

use std::collections::BTreeMap;
use std::fmt;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::{Scrape, Sheet};
use crate::metrics::{Requests, Traffic};
use crate::types::TopicId;

type Field = fn(&Traffic) -> u64;

/// The first three are also counted by topic.
const TRAFFIC: [(&str, &str, Field); 5] = [
    ("produced_bytes", "Of the batches that producers have appended.", |it| it.produced_bytes),
    ("produced_records", "That producers have appended.", |it| it.produced_records),
    ("consumed_bytes", "Of the batches sent to consumers.", |it| it.consumed_bytes),
    ("replicated_bytes", "Of the batches sent to followers.", |it| it.replicated_bytes),
    ("uncached_bytes", "Of those sent from files, not the tail cache.", |it| it.uncached_bytes),
];

pub fn write(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    write_requests(scrape, sheet)?;
    write_traffic(scrape, sheet)?;
    write_transactions(scrape, sheet)
}

fn api_label(key: i16) -> (&'static str, String) {
    ("api", ApiKey::try_from(key).map_or_else(|_| key.to_string(), |api| format!("{api:?}")))
}

fn write_requests(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    let mut requests = Requests::default();
    scrape.shards.iter().for_each(|shard| requests.add(&shard.requests));
    let apis = || requests.apis().map(|(key, counts)| ([api_label(key)], counts));
    sheet.histograms(
        "hotspool_request_duration_seconds",
        "From the arrival of a whole request until its reply, with any wait that it asked for.",
        apis().map(|(labels, counts)| (labels, &counts.durations)),
    )?;
    let received = apis().map(|(labels, counts)| (labels, counts.received_bytes));
    sheet.counters("hotspool_request_bytes", "Of the bodies of requests.", received)?;
    let sent = apis().map(|(labels, counts)| (labels, counts.sent_bytes));
    sheet.counters("hotspool_response_bytes", "Of replies.", sent)?;
    let errors = requests.errors.iter().filter_map(|(&(key, code), &count)| {
        let error = format!("{:?}", ResponseError::try_from_code(code)?);
        Some(([api_label(key), ("error", error)], count))
    });
    let help = "The error codes in replies. One reply may hold one for each partition.";
    sheet.counters("hotspool_request_errors", help, errors)?;

    sheet.gauge("hotspool_connections", "Those that are open.", requests.connections())?;
    sheet.counter(
        "hotspool_connections_opened",
        "Since the start.",
        requests.connections_opened,
    )?;
    let help = "SASL logins and renewals that a listener for clients has refused.";
    sheet.counter("hotspool_failed_logins", help, requests.failed_logins)?;
    let help = "Connections that the broker closed for what their clients did. The log says why.";
    sheet.counter("hotspool_connection_errors", help, requests.connections_refused)
}

fn write_traffic(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    for (name, help, field) in TRAFFIC {
        let total: u64 = scrape.shards.iter().map(|shard| field(&shard.traffic)).sum();
        sheet.counter(&format!("hotspool_{name}"), help, total)?;
    }
    let mut topics = BTreeMap::<TopicId, (Traffic, u64)>::new();
    for (id, traffic) in scrape.shards.iter().flat_map(|shard| &shard.topics) {
        topics.entry(*id).or_default().0.add(traffic);
    }
    scrape.replicas().for_each(|it| topics.entry(it.id.topic).or_default().1 += it.size_bytes);
    let topics = topics.into_iter().filter_map(|(id, (traffic, size_bytes))| {
        Some(([("topic", scrape.topic_name(id)?)], traffic, size_bytes))
    });
    let topics = sheet.heaviest(topics, |&(_, _, size_bytes)| size_bytes);
    for (name, help, field) in &TRAFFIC[..3] {
        let series = topics.iter().map(|(labels, traffic, _)| (*labels, field(traffic)));
        sheet.counters(&format!("hotspool_topic_{name}"), help, series)?;
    }
    let sizes = topics.iter().map(|&(labels, _, size_bytes)| (labels, size_bytes));
    sheet.gauges("hotspool_topic_size_bytes", "Of its replicas on this broker.", sizes)
}

fn write_transactions(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    let readings = || scrape.shards.iter().map(|shard| shard.transactions);
    let help = "Those that this broker coordinates, and that are not complete.";
    sheet.gauge("hotspool_open_transactions", help, readings().map(|it| it.open).sum::<u64>())?;
    let oldest_ms = readings().map(|it| it.oldest_age_ms).max().unwrap_or_default();
    let help = "Of the oldest of them.";
    sheet.gauge("hotspool_open_transaction_age_seconds", help, oldest_ms as f64 / 1e3)?;

    let mut topics = BTreeMap::new();
    for (partition, &(_, since)) in &scrape.held_back {
        let earliest = topics.entry(partition.topic).or_insert(since);
        *earliest = since.min(*earliest);
    }
    let held = topics.into_iter().map(|(id, since)| (id, since.elapsed()));
    let held = sheet.heaviest(held, |&(_, duration)| duration).into_iter();
    sheet.gauges(
        "hotspool_topic_held_back_seconds",
        "For how long scrapes have seen one transaction hold back read_committed consumers.",
        held.filter_map(|(id, held)| {
            Some(([("topic", scrape.topic_name(id)?)], held.as_secs_f64()))
        }),
    )
}
