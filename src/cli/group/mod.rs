//! `hotspool group`.

mod coordinator;
mod description;
mod lag;
mod offsets;
mod reset;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use clap::Subcommand;
use futures::future::try_join_all;
use kafka_protocol::messages::ListGroupsRequest;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use serde_json::json;

use self::coordinator::Group;
use super::client::{Cluster, check};
use super::output::{Consent, Format, Table, count};

#[derive(Subcommand)]
pub enum GroupCommand {
    /// Lists the groups.
    List,
    /// Shows a group's state, its members and its lag.
    Describe { group: String },
    /// Shows how far groups are behind in each partition.
    Lag {
        /// [default: all]
        #[arg(value_name = "GROUP")]
        groups: Vec<String>,
    },
    /// Moves the offsets of a group that has no members. Without --execute it only shows how.
    Reset(reset::Reset),
    /// Deletes groups that have no members, and their offsets.
    Delete {
        #[arg(required = true, value_name = "GROUP")]
        groups: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

impl GroupCommand {
    pub async fn run(self, cluster: &Cluster, format: Format) -> Result<()> {
        match self {
            Self::List => list(cluster, format).await,
            Self::Describe { group } => describe(cluster, &group, format).await,
            Self::Lag { groups } => lag::show(cluster, groups, format).await,
            Self::Reset(reset) => reset.run(cluster, format).await,
            Self::Delete { groups, consent } => delete(cluster, &groups, consent, format).await,
        }
    }
}

/// With the id of each one's coordinator.
async fn all_groups(cluster: &Cluster) -> Result<BTreeMap<String, (ListedGroup, i32)>> {
    let listing = cluster.retrying(async || {
        cluster.topics(Some(&[])).await?;
        try_join_all(cluster.brokers().into_iter().map(async |broker| {
            let response = cluster.call_broker(broker, &ListGroupsRequest::default()).await?;
            check(response.error_code, &None)?;
            let groups = response.groups.into_iter();
            anyhow::Ok(groups.map(move |group| (group.group_id.to_string(), (group, broker.0))))
        }))
        .await
    });
    Ok(listing.await?.into_iter().flatten().collect())
}

async fn list(cluster: &Cluster, format: Format) -> Result<()> {
    let mut table = Table::new(&["group", "type", "protocol", "state", "coordinator"]);
    for (name, (group, coordinator)) in all_groups(cluster).await? {
        let kind = group.group_type.to_lowercase();
        table.add(json!([name, kind, *group.protocol_type, *group.group_state, coordinator]));
    }
    format.list(table)
}

async fn describe(cluster: &Cluster, name: &str, format: Format) -> Result<()> {
    let standing = lag::Standing::of(cluster, name).await?;
    let description = &standing.description;
    let mut members = Table::new(&["member", "instance", "client", "host", "partitions"]);
    for member in &description.members {
        let (id, instance) = (&member.id, &member.instance_id);
        members.add(json!([id, instance, member.client_id, member.host, member.partitions.len()]));
    }
    let (offsets, total_lag) = lag::table(cluster, std::slice::from_ref(&standing)).await?;
    let (state, kind, assignor) = (&description.state, description.kind, &description.assignor);
    let size = count(members.len(), "member");
    let lag = total_lag.map_or_else(|| "unknown".into(), |lag| lag.to_string());
    format.report(
        &format!("Group {name} ({kind}): {state}, {size}, lag {lag}"),
        json!({
            "group": name, "type": kind, "state": state, "assignor": assignor, "lag": total_lag
        }),
        vec![("members", members), ("offsets", offsets)],
    )
}

async fn delete(
    cluster: &Cluster,
    names: &[String],
    consent: Consent,
    format: Format,
) -> Result<()> {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    consent.obtain(&format!("delete the committed offsets of {}", names.join(", ")))?;
    for (done, name) in names.iter().enumerate() {
        let deleting = Group::new(cluster, name).delete().await;
        deleting.with_context(|| super::cannot_delete(&names, done))?;
    }
    format.conclude(&format!("Deleted {}.", names.join(", ")), json!({ "deleted": names }))
}
