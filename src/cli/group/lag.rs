//! How far groups are behind the high watermarks.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use kafka_protocol::ResponseError::GroupIdNotFound;
use serde_json::json;

use super::all_groups;
use super::coordinator::{Description, Group, Member};
use crate::cli::client::{Cluster, PartitionName, refused_with};
use crate::cli::output::{Format, Table, progress_in_items};

pub struct Standing {
    name: String,
    pub description: Description,
    committed: BTreeMap<PartitionName, i64>,
}

impl Standing {
    pub async fn of(cluster: &Cluster, name: &str) -> Result<Self> {
        let group = Group::new(cluster, name);
        let asking = async {
            let description = group.describe().await?;
            anyhow::Ok(Self {
                name: name.into(),
                description,
                committed: group.committed_offsets().await?,
            })
        };
        asking.await.with_context(|| format!("group {name:?}"))
    }

    /// Those that it has an offset for, or has assigned.
    fn partitions(&self) -> BTreeMap<&PartitionName, Option<&Member>> {
        let members = self.description.members.iter();
        let owned =
            members.flat_map(|member| member.partitions.iter().map(move |it| (it, Some(member))));
        self.committed.keys().map(|partition| (partition, None)).chain(owned).collect()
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
            // It has just been deleted, or is of a kind that commits no offsets.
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
        for (partition, owner) in standing.partitions() {
            let (offset, end) = (standing.committed.get(partition), ends.get(partition));
            let lag = end.zip(offset).map(|(end, offset)| end - offset);
            if offset.is_some() {
                total_lag = total_lag.zip(lag).map(|(total, lag)| total.saturating_add(lag.max(0)));
            }
            let (client, host) = owner.map(|owner| (&owner.client_id, &owner.host)).unzip();
            let (topic, index) = partition;
            table.add(json!([standing.name, topic, index, offset, end, lag, client, host]));
        }
    }
    Ok((table, total_lag))
}
