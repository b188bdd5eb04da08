//! How far groups are behind the high watermarks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use kafka_protocol::ResponseError::GroupIdNotFound;
use serde_json::json;

use super::all_groups;
use super::coordinator::Group;
use super::description::{Description, Member};
use super::offsets::Marks;
use crate::cli::client::{Cluster, PartitionName, refused_with};
use crate::cli::output::{Format, Table, progress_in_items};

pub struct Standing {
    name: String,
    pub description: Description,
    marks: Marks,
}

impl Standing {
    pub async fn of(cluster: &Cluster, name: &str) -> Result<Self> {
        let group = Group::new(cluster, name);
        let asking = async {
            let description = group.describe().await?;
            let marks = group.marks(description.is_share_group()).await?;
            anyhow::Ok(Self { name: name.into(), description, marks })
        };
        asking.await.with_context(|| format!("group {name:?}"))
    }

    /// Those that it has an offset for, or has assigned, with the members that read each.
    fn partitions(&self) -> BTreeMap<&PartitionName, Vec<&Member>> {
        let mut readers = BTreeMap::from_iter(self.marks.keys().map(|it| (it, Vec::new())));
        for member in &self.description.members {
            member.partitions.iter().for_each(|it| readers.entry(it).or_default().push(member));
        }
        readers
    }
}

pub async fn show(cluster: &Cluster, mut names: Vec<String>, format: Format) -> Result<()> {
    let is_of_all = names.is_empty();
    if is_of_all {
        names.extend(all_groups(cluster).await?.into_keys());
    }
    let (mut standings, progress) = (Vec::new(), progress_in_items("Groups", names.len() as u64));
    for name in progress.wrap_iter(names.iter()) {
        match Standing::of(cluster, name).await {
            // It has just been deleted.
            Err(error) if is_of_all && refused_with(&error, GroupIdNotFound) => {}
            standing => standings.push(standing?),
        }
    }
    progress.finish_and_clear();
    format.list(table(cluster, &standings).await?.0)
}

/// Also returns the sum of the lags, unless the end is unknown of a partition that has an offset.
pub async fn table(cluster: &Cluster, standings: &[Standing]) -> Result<(Table, Option<i64>)> {
    // A partition without a leader has no end to show, and must not hide the others.
    let topics = cluster.topics(None).await?;
    let topics: BTreeMap<_, _> = topics.iter().map(|topic| (&topic.name, topic)).collect();
    let is_led = |(name, index): &&PartitionName| {
        topics.get(name).is_some_and(|topic| topic.leader(*index).is_ok())
    };
    let wanted = standings.iter().flat_map(|standing| standing.partitions().into_keys());
    let wanted: BTreeSet<_> = wanted.filter(is_led).cloned().collect();
    let ends = cluster.high_watermarks(&wanted).await?;

    let mut table = Table::new(&[
        "group",
        "topic",
        "partition",
        "offset",
        "end_offset",
        "lag",
        "client",
        "host",
    ]);
    let mut total_lag = Some(0_i64);
    for standing in standings {
        for (partition, readers) in standing.partitions() {
            let (mark, end) = (standing.marks.get(partition), ends.get(partition));
            let offset = mark.map(|mark| mark.offset);
            let lag = mark.and_then(|mark| mark.lag.or(end.map(|end| end - mark.offset)));
            if offset.is_some() {
                total_lag = total_lag.zip(lag).map(|(total, lag)| total.saturating_add(lag.max(0)));
            }
            let owner = readers.first().filter(|_| readers.len() == 1);
            let (client, host) = owner.map(|owner| (&owner.client_id, &owner.host)).unzip();
            let (topic, index) = partition;
            table.add(json!([standing.name, topic, index, offset, end, lag, client, host]));
        }
    }
    Ok((table, total_lag))
}
