//! Places in partitions: how a user names them, and which offsets they are.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime, civil};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{BrokerId, ListOffsetsRequest, TopicName};

use super::{Cluster, check_partition, topic_name};

const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

/// A topic's name and an index.
pub type PartitionName = (String, i32);

/// Numbered as in requests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    Uncommitted = 0,
    Committed = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Beginning,
    End,
    Offset(i64),
    /// This many offsets before the end.
    Last(i64),
    /// The first record at or after this time, in milliseconds.
    Time(i64),
}

impl FromStr for Position {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        match (&*text.to_lowercase(), text.parse::<i64>()) {
            ("beginning" | "earliest", _) => return Ok(Self::Beginning),
            ("end" | "latest", _) => return Ok(Self::End),
            (_, Ok(offset @ 0..)) => return Ok(Self::Offset(offset)),
            (_, Ok(back)) => return Ok(Self::Last(back.saturating_neg())),
            _ => {}
        }
        let time = if let Ok(time) = text.parse::<Timestamp>() {
            time
        } else if let Ok(local) = text.parse::<civil::DateTime>() {
            local.to_zoned_datetime(TimeZone::system())?.timestamp()
        } else if let Ok(span) = text.parse::<jiff::Span>() {
            ensure!(span.is_negative(), "for a time in the past, write \"{text} ago\"");
            ZonedDateTime::now().checked_add(span)?.timestamp()
        } else {
            bail!(
                "write beginning, end, an offset, -N for the last N, or a time such as \
                 2026-03-01T12:00:00Z or \"2h ago\""
            )
        };
        // Negative times have other meanings in a request.
        Ok(Self::Time(time.as_millisecond().max(0)))
    }
}

/// The offsets that a partition holds, and the one that a [`Position`] names.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: i64,
    pub end: i64,
    /// Outside the others only if it was given as a number.
    pub offset: i64,
}

/// Groups a request's partitions by their topics.
pub fn by_topic<'a, T>(
    partitions: impl IntoIterator<Item = (&'a str, T)>,
) -> impl Iterator<Item = (TopicName, Vec<T>)> {
    let mut topics: BTreeMap<_, Vec<_>> = BTreeMap::new();
    partitions.into_iter().for_each(|(name, it)| topics.entry(name).or_default().push(it));
    topics.into_iter().map(|(name, partitions)| (topic_name(name), partitions))
}

impl Cluster {
    pub async fn locate(
        &self,
        partitions: &BTreeSet<PartitionName>,
        position: Position,
        isolation: Isolation,
    ) -> Result<BTreeMap<PartitionName, Span>> {
        let starts = self.list_offsets(partitions, EARLIEST, isolation).await?;
        // Before the time, so that a record which arrives in between is not passed over.
        let ends = self.list_offsets(partitions, LATEST, isolation).await?;
        let times = match position {
            Position::Time(time_ms) => self.list_offsets(partitions, time_ms, isolation).await?,
            _ => BTreeMap::new(),
        };
        let spans = starts.into_iter().zip(ends.into_values()).map(|((name, start), end)| {
            let end = end.max(start);
            let offset = match position {
                Position::Beginning => start,
                Position::End => end,
                Position::Offset(offset) => offset,
                Position::Last(count) => start.max(end - count),
                Position::Time(_) if times[&name] < 0 => end,
                Position::Time(_) => times[&name].clamp(start, end),
            };
            (name, Span { start, end, offset })
        });
        Ok(spans.collect())
    }

    pub async fn high_watermarks(
        &self,
        partitions: &BTreeSet<PartitionName>,
    ) -> Result<BTreeMap<PartitionName, i64>> {
        self.list_offsets(partitions, LATEST, Isolation::Uncommitted).await
    }

    /// Has an entry for each of the partitions.
    async fn list_offsets(
        &self,
        partitions: &BTreeSet<PartitionName>,
        timestamp: i64,
        isolation: Isolation,
    ) -> Result<BTreeMap<PartitionName, i64>> {
        let mut names: Vec<_> = partitions.iter().map(|(name, _)| name.as_str()).collect();
        names.dedup();
        self.retrying(async || {
            let topics = self.topics_now(Some(&names)).await?;
            let topics: BTreeMap<_, _> = topics.iter().map(|it| (&it.name, it)).collect();
            let mut by_leader: BTreeMap<BrokerId, Vec<_>> = BTreeMap::new();
            for (name, index) in partitions {
                let leader = topics.get(name).context("a topic was left out")?.leader(*index)?;
                let asked = ListOffsetsPartition::default().with_partition_index(*index);
                by_leader
                    .entry(leader)
                    .or_default()
                    .push((&**name, asked.with_timestamp(timestamp)));
            }
            let calls = by_leader.into_iter().map(async |(leader, partitions)| {
                let topics = by_topic(partitions).map(|(name, partitions)| {
                    ListOffsetsTopic::default().with_name(name).with_partitions(partitions)
                });
                let request = ListOffsetsRequest::default()
                    .with_replica_id(BrokerId(-1))
                    .with_isolation_level(isolation as i8)
                    .with_topics(topics.collect());
                self.call_broker(leader, &request).await
            });
            let mut offsets = BTreeMap::new();
            for topic in try_join_all(calls).await?.into_iter().flat_map(|it| it.topics) {
                for partition in topic.partitions {
                    let (name, index) = (topic.name.to_string(), partition.partition_index);
                    check_partition(partition.error_code, &None)
                        .with_context(|| format!("partition {index} of {name:?}"))?;
                    offsets.insert((name, index), partition.offset);
                }
            }
            ensure!(offsets.keys().eq(partitions), "a broker left out a partition's offset");
            Ok(offsets)
        })
        .await
    }
}
