//! The metrics of the groups that this broker coordinates.

use std::collections::BTreeMap;
use std::fmt;

use super::{Scrape, Sheet};
use crate::metrics::Standing;

type Field = fn(&Standing) -> f64;

/// The first two are also given by partition.
const LAGS: [(&str, &str, Field); 4] = [
    ("lag_records", "Those below the high watermark that are not done.", |it| it.records as f64),
    ("lag_seconds", "The age of the oldest record that is not committed.", Standing::age_seconds),
    ("lag_retention_ratio", "At 1, that record may be deleted.", Standing::retention_ratio),
    ("lost_records", "Deleted before the group got to them.", |it| it.lost_records as f64),
];

pub fn write(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    let groups = || scrape.shards.iter().flat_map(|shard| &shard.groups);
    let mut states = BTreeMap::<&str, u64>::new();
    groups().for_each(|group| *states.entry(&group.state).or_default() += 1);
    let states = states.into_iter().map(|(state, count)| ([("state", state)], count));
    sheet.gauges("hotspool_groups", "Those that this broker coordinates.", states)?;
    let largest = sheet.heaviest(groups(), |group| group.member_count);
    let members = largest.iter().map(|it| ([("group", it.id.as_str())], it.member_count));
    sheet.gauges("hotspool_group_members", "0 if nobody is consuming.", members)?;

    let (mut topics, mut partitions, mut unknown) = (Vec::new(), Vec::new(), 0_usize);
    for group in groups() {
        for offsets in group.offsets_by_topic() {
            let Some(topic) = scrape.topic_name(offsets[0].partition.topic) else { continue };
            let labels = [("group", group.id.as_str()), ("topic", topic)];
            topics.extend(Standing::of(offsets).map(|standing| (labels, standing)));
            for offset in offsets {
                let labels = (labels, [("partition", offset.partition.index)]);
                partitions.extend(offset.standing.map(|standing| (labels, standing)));
                unknown += usize::from(offset.standing.is_none());
            }
        }
    }
    let help = "Committed offsets that no lag includes, since their leaders did not answer.";
    sheet.gauge("hotspool_offsets_of_unknown_lag", help, unknown)?;
    let topics = sheet.heaviest(topics, |(_, standing)| standing.records);
    for (name, help, field) in LAGS {
        let series = topics.iter().map(|(labels, standing)| (*labels, field(standing)));
        sheet.gauges(&format!("hotspool_group_{name}"), help, series)?;
    }
    let partitions = sheet.heaviest(partitions, |(_, standing)| standing.records);
    for (name, help, field) in &LAGS[..2] {
        let series = partitions.iter().map(|(labels, standing)| (*labels, field(standing)));
        sheet.gauges(&format!("hotspool_group_partition_{name}"), help, series)?;
    }
    Ok(())
}
