//! The settings of groups on the consumer protocol: the broker's, and each group's own.

use std::str::FromStr;

use super::ConfigError::{self, InvalidConfig};
use super::layers::{Layers, typed};
use super::table::TABLE;
use super::value::items;
use super::{BrokerConfig, Settings, quoted};

/// A way to spread partitions over a group's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}

/// Reads its name, or that of its class in Kafka.
impl FromStr for Assignor {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        match name {
            "uniform" | "org.apache.kafka.coordinator.group.assignor.UniformAssignor" => {
                Ok(Self::Uniform)
            }
            "range" | "org.apache.kafka.coordinator.group.assignor.RangeAssignor" => {
                Ok(Self::Range)
            }
            _ => Err(()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct ConsumerGroupConfig {
    /// Whether the protocol is served at all.
    pub enabled: bool,
    /// The first is the default.
    pub assignors: Vec<Assignor>,
    pub max_size: usize,
    /// Whether a classic group that has members may become a consumer group, and the reverse.
    pub upgrades: bool,
    pub downgrades: bool,
    timing: GroupTiming,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupTiming {
    pub session_timeout_ms: i32,
    pub heartbeat_interval_ms: i32,
    pub assignment_interval_ms: i32,
}

impl ConsumerGroupConfig {
    pub(super) fn new(layers: &Layers) -> Self {
        let text = |name| layers.get::<String>(name);
        let policy = text("group.consumer.migration.policy");
        Self {
            enabled: items(&text("group.coordinator.rebalance.protocols"))
                .any(|protocol| protocol == "consumer"),
            assignors: items(&text("group.consumer.assignors")).flat_map(str::parse).collect(),
            max_size: layers.get("group.consumer.max.size"),
            upgrades: matches!(&*policy, "upgrade" | "bidirectional"),
            downgrades: matches!(&*policy, "downgrade" | "bidirectional"),
            timing: GroupTiming::new(layers, "consumer", &Settings::new()),
        }
    }

    /// The one that members may ask for by this name.
    pub fn assignor(&self, name: &str) -> Option<Assignor> {
        self.assignors.iter().copied().find(|assignor| assignor.name() == name)
    }
}

impl GroupTiming {
    /// A group's own settings, over the broker's defaults.
    pub fn resolve(broker: &BrokerConfig, overrides: &Settings) -> Self {
        if overrides.is_empty() {
            return broker.consumer_groups.timing;
        }
        Self::new(&broker.layers, "consumer", overrides)
    }

    /// `kind` is the first word of the settings' names.
    pub(super) fn new(layers: &Layers, kind: &str, overrides: &Settings) -> Self {
        let get = |rest| bounded(layers, &format!("{kind}.{rest}"), overrides) as i32;
        Self {
            session_timeout_ms: get("session.timeout.ms"),
            heartbeat_interval_ms: get("heartbeat.interval.ms"),
            assignment_interval_ms: get("assignment.interval.ms"),
        }
    }
}

/// A group's setting within the broker's bounds, which may have changed since it was accepted.
pub(super) fn bounded(layers: &Layers, name: &str, overrides: &Settings) -> i64 {
    let (least, most) = bounds(layers, name);
    value(layers, name, overrides).min(most).max(least)
}

fn value(layers: &Layers, name: &str, overrides: &Settings) -> i64 {
    typed(name, layers.topic_value(&TABLE.group[name], overrides))
}

/// What the broker allows a group's `KIND.REST`: `group.KIND.min.REST` to `group.KIND.max.REST`.
fn bounds(layers: &Layers, name: &str) -> (i64, i64) {
    let (kind, rest) = name.split_once('.').unwrap_or_default();
    let bound =
        |end| layers.optional(&format!("group.{kind}.{end}.{}", rest.trim_start_matches("num.")));
    let most = bound("max");
    (bound("min").unwrap_or(i64::MIN), most.unwrap_or(i64::MAX))
}

fn check_bounds(layers: &Layers, name: &str, overrides: &Settings) -> Result<(), String> {
    let (least, most) = bounds(layers, name);
    if (least, most) == (i64::MIN, i64::MAX) {
        return Ok(());
    }
    match value(layers, name, overrides) {
        value if value < least => Err(format!("{name} cannot be below {least} on this broker")),
        value if value > most => Err(format!("{name} cannot be above {most} on this broker")),
        _ => Ok(()),
    }
}

fn check_heartbeats(layers: &Layers, kind: &str, overrides: &Settings) -> Result<(), String> {
    let [session, heartbeat] =
        ["session.timeout.ms", "heartbeat.interval.ms"].map(|rest| format!("{kind}.{rest}"));
    if value(layers, &session, overrides) <= value(layers, &heartbeat, overrides) {
        return Err(format!("{session} must exceed {heartbeat}"));
    }
    Ok(())
}

/// Whether this broker lets a group have these settings, each of which has passed its own check.
pub fn check_group_bounds(broker: &BrokerConfig, settings: &Settings) -> Result<(), ConfigError> {
    let check = || {
        settings.keys().try_for_each(|name| check_bounds(&broker.layers, name, settings))?;
        super::delivery::check(settings)?;
        let sets = |kind: &&str| settings.keys().any(|name| name.starts_with(kind));
        let mut kinds = ["consumer", "share", "streams"].into_iter().filter(sets);
        kinds.try_for_each(|kind| check_heartbeats(&broker.layers, kind, settings))
    };
    check().map_err(InvalidConfig)
}

/// Whether a broker may start with these defaults.
pub(super) fn check_defaults(layers: &Layers) -> Result<(), String> {
    let assignors = layers.get::<String>("group.consumer.assignors");
    if assignors.is_empty() || items(&assignors).any(|name| name.parse::<Assignor>().is_err()) {
        return Err(format!(
            "group.consumer.assignors cannot be {}: Hotspool has uniform and range, and cannot load \
             Java classes",
            quoted(&assignors)
        ));
    }
    super::streams_groups::check_assignors(layers)?;
    let none = Settings::new();
    let checked = ["consumer", "share", "streams"].into_iter().try_for_each(|kind| {
        let mut names = TABLE.group.keys().filter(|name| name.starts_with(kind));
        names.try_for_each(|name| check_bounds(layers, name, &none))?;
        check_heartbeats(layers, kind, &none)
    });
    checked.map_err(|problem| format!("group.{problem}"))
}
