//! The settings of streams groups: the broker's, and each group's own.

use std::borrow::Cow;
use std::sync::Arc;

use super::group::bounded;
use super::layers::Layers;
use super::table::TABLE;
use super::value::items;
use super::{BrokerConfig, GroupTiming, Settings, quoted};

pub const STICKY_ASSIGNOR: &str = "sticky";

#[derive(Clone, Debug)]
pub struct StreamsGroupConfig {
    /// Whether the protocol is served at all.
    pub enabled: bool,
    pub max_size: usize,
    defaults: StreamsSettings,
}

#[derive(Clone, Debug)]
pub struct StreamsSettings {
    pub timing: GroupTiming,
    pub initial_delay_ms: i32,
    pub standby_replicas: usize,
    /// The client tags that members must have, with commas between them.
    pub rack_tags: Arc<str>,
    /// These two are only passed on to the members.
    pub task_offset_interval_ms: i32,
    pub acceptable_recovery_lag: i64,
}

impl StreamsGroupConfig {
    pub(super) fn new(layers: &Layers) -> Self {
        let protocols = layers.get::<String>("group.coordinator.rebalance.protocols");
        Self {
            enabled: items(&protocols).any(|protocol| protocol == "streams"),
            max_size: layers.get("group.streams.max.size"),
            defaults: StreamsSettings::new(layers, &Settings::new()),
        }
    }
}

impl StreamsSettings {
    /// A group's own settings, over the broker's defaults.
    pub fn resolve<'a>(broker: &'a BrokerConfig, overrides: &Settings) -> Cow<'a, Self> {
        match overrides.is_empty() {
            true => Cow::Borrowed(&broker.streams_groups.defaults),
            false => Cow::Owned(Self::new(&broker.layers, overrides)),
        }
    }

    /// That part alone, which is asked for more often.
    pub fn timing(broker: &BrokerConfig, overrides: &Settings) -> GroupTiming {
        match overrides.is_empty() {
            true => broker.streams_groups.defaults.timing,
            false => GroupTiming::new(&broker.layers, "streams", overrides),
        }
    }

    fn new(layers: &Layers, overrides: &Settings) -> Self {
        let number = |name| bounded(layers, name, overrides);
        let tags =
            layers.topic_value(&TABLE.group["streams.rack.aware.assignment.tags"], overrides);
        Self {
            timing: GroupTiming::new(layers, "streams", overrides),
            initial_delay_ms: number("streams.initial.rebalance.delay.ms") as i32,
            standby_replicas: number("streams.num.standby.replicas") as usize,
            rack_tags: Vec::from_iter(items(&tags.unwrap_or_default())).join(",").into(),
            task_offset_interval_ms: number("streams.task.offset.interval.ms") as i32,
            acceptable_recovery_lag: number("streams.acceptable.recovery.lag"),
        }
    }
}

/// Whether a broker may start with these assignors.
pub(super) fn check_assignors(layers: &Layers) -> Result<(), String> {
    const CLASS: &str = "org.apache.kafka.coordinator.group.streams.assignor.StickyTaskAssignor";
    let assignors = layers.get::<String>("group.streams.assignors");
    if !assignors.is_empty()
        && items(&assignors).all(|name| [STICKY_ASSIGNOR, CLASS].contains(&name))
    {
        return Ok(());
    }
    Err(format!(
        "group.streams.assignors cannot be {}: Hotspool has sticky, and cannot load Java classes",
        quoted(&assignors)
    ))
}
