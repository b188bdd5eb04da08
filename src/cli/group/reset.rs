//! `hotspool group reset`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use kafka_protocol::ResponseError::{GroupIdNotFound, NonEmptyGroup};
use serde_json::json;

use super::coordinator::Group;
use super::offsets::Marks;
use crate::cli::client::{Cluster, Isolation, PartitionName, Position, Refusal, refused_with};
use crate::cli::output::{Format, Table, count};

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true)))]
pub struct Reset {
    group: String,
    /// A topic, or some of its partitions, as in orders:0,2. May be repeated [default: all that
    /// the group has offsets for]
    #[arg(short, long, value_name = "TOPIC[:N,...]", value_parser = parse_selection)]
    topic: Vec<(String, Vec<i32>)>,
    /// beginning, end, an offset, -N for the last N, or a time such as 2026-03-01T12:00:00Z or
    /// "2h ago".
    #[arg(long, group = "target", value_name = "POSITION", allow_negative_numbers = true)]
    to: Option<Position>,
    /// Moves each offset by this much, forwards or back.
    #[arg(long, group = "target", value_name = "N", allow_negative_numbers = true)]
    shift_by: Option<i64>,
    /// Commits the new offsets.
    #[arg(long)]
    execute: bool,
}

/// One partition's offsets.
struct Step {
    old: Option<i64>,
    new: i64,
    end: i64,
}

fn parse_selection(text: &str) -> Result<(String, Vec<i32>), &'static str> {
    let Some((name, indexes)) = text.split_once(':') else { return Ok((text.into(), Vec::new())) };
    let indexes = indexes.split(',').map(|index| index.trim().parse()).collect::<Result<_, _>>();
    Ok((name.into(), indexes.map_err(|_| "write partitions as in orders:0,2")?))
}

impl Reset {
    pub async fn run(self, cluster: &Cluster, format: Format) -> Result<()> {
        let name = &self.group;
        let (group, failure) = (Group::new(cluster, name), || format!("cannot reset {name:?}"));
        let is_share_group = self.inspect(&group).await.with_context(failure)?;
        let planning = async { self.plan(cluster, group.marks(is_share_group).await?).await };
        let plan = planning.await.with_context(failure)?;
        let offsets = plan.iter().map(|(partition, step)| (partition.clone(), step.new)).collect();
        let (effects, outcome) = match self.execute {
            true if is_share_group => group.restart_at(&offsets).await,
            true => group.commit(&offsets).await,
            false => (offsets.into_keys().map(|partition| (partition, false)).collect(), Ok(())),
        };
        let mut table =
            Table::new(&["topic", "partition", "old_offset", "new_offset", "new_lag", "applied"]);
        for (partition @ (topic, index), Step { old, new, end }) in &plan {
            table.add(json!([topic, index, old, new, end - new, effects.get(partition)]));
        }
        let (all, applied) =
            (count(plan.len(), "offset"), effects.values().filter(|&&it| it).count());
        let sentence = match (self.execute, &outcome) {
            (true, Ok(())) => format!("Reset {all} of {name}."),
            (true, Err(_)) => {
                let doubtful = plan.len().saturating_sub(effects.len());
                format!("Reset {applied} of {all} of {name}, with {doubtful} more in doubt.")
            }
            (false, _) => format!("Nothing was changed. Add --execute to reset {all} of {name}."),
        };
        let facts = json!({ "group": name, "executed": self.execute });
        let reported = format.report(&sentence, facts, vec![("offsets", table)]);
        outcome.with_context(failure).and(reported)
    }

    /// Returns whether it is a share group.
    async fn inspect(&self, group: &Group<'_>) -> Result<bool> {
        let description = match group.describe().await {
            // A group may be given its offsets before its first consumer starts.
            Err(error) if refused_with(&error, GroupIdNotFound) && !self.topic.is_empty() => {
                return Ok(false);
            }
            described => described?,
        };
        ensure!(description.members.is_empty() || !self.execute, Refusal::from(NonEmptyGroup));
        Ok(description.is_share_group())
    }

    async fn plan(&self, cluster: &Cluster, marks: Marks) -> Result<BTreeMap<PartitionName, Step>> {
        let partitions = self.partitions(cluster, &marks).await?;
        let position = self.to.unwrap_or(Position::End);
        let mut plan = BTreeMap::new();
        for (partition, span) in
            cluster.locate(&partitions, position, Isolation::Uncommitted).await?
        {
            let ((topic, index), old) = (&partition, marks.get(&partition).map(|it| it.offset));
            let new = match self.shift_by {
                Some(shift) => old.map(|old| old.saturating_add(shift)).with_context(|| {
                    format!("it has no offset to shift in partition {index} of {topic:?}. Use --to")
                })?,
                None => span.offset,
            };
            let new = new.clamp(span.start, span.end);
            plan.insert(partition, Step { old, new, end: span.end });
        }
        Ok(plan)
    }

    async fn partitions(
        &self,
        cluster: &Cluster,
        marks: &Marks,
    ) -> Result<BTreeSet<PartitionName>> {
        if self.topic.is_empty() {
            ensure!(!marks.is_empty(), "it has no offsets. Name a topic with --topic");
            return Ok(marks.keys().cloned().collect());
        }
        let mut partitions = BTreeSet::new();
        for (name, indexes) in &self.topic {
            let selected = cluster.topic(name).await?.select(indexes)?;
            partitions.extend(selected.into_iter().map(|index| (name.clone(), index)));
        }
        Ok(partitions)
    }
}
