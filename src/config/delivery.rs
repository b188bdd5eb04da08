//! The settings by which a share group's records are delivered.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use super::group::bounded;
use super::layers::typed;
use super::table::TABLE;
use super::{BrokerConfig, Settings, quoted};

const OFFSET_RESET: &str = "share.auto.offset.reset";
const DEAD_LETTER_TOPIC: &str = "errors.deadletterqueue.topic.name";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryConfig {
    pub delivery_limit: i16,
    pub max_locks: i64,
    pub lock_duration: Duration,
    pub allows_renewal: bool,
    pub read_committed: bool,
    pub offset_reset: OffsetReset,
    pub dead_letters: Option<DeadLetterConfig>,
}

/// Where a group begins in a partition that it has never read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetReset {
    Earliest,
    Latest,
    ByDuration { age_ms: i64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetterConfig {
    pub topic: String,
    pub copies_records: bool,
    /// These two are the cluster's.
    pub required_prefix: String,
    pub creates_topic: bool,
}

impl DeliveryConfig {
    /// A group's own settings, over the broker's defaults.
    pub fn resolve(broker: &BrokerConfig, overrides: &Settings) -> Self {
        let layers = &broker.layers;
        let text = |name| typed::<String>(name, layers.topic_value(&TABLE.group[name], overrides));
        let number = |name| bounded(layers, name, overrides);
        let topic = Some(text(DEAD_LETTER_TOPIC)).filter(|topic| !topic.is_empty());
        Self {
            delivery_limit: number("share.delivery.count.limit") as i16,
            max_locks: number("share.partition.max.record.locks"),
            lock_duration: Duration::from_millis(number("share.record.lock.duration.ms") as u64),
            allows_renewal: text("share.renew.acknowledge.enable") == "true",
            read_committed: text("share.isolation.level") == "read_committed",
            offset_reset: OffsetReset::parse(&text(OFFSET_RESET)).unwrap_or(OffsetReset::Latest),
            dead_letters: topic.map(|topic| DeadLetterConfig {
                topic,
                copies_records: text("errors.deadletterqueue.copy.record.enable") == "true",
                required_prefix: layers.get("errors.deadletterqueue.topic.name.prefix"),
                creates_topic: layers.get("errors.deadletterqueue.auto.create.topics.enable"),
            }),
        }
    }
}

impl BrokerConfig {
    pub fn max_share_sessions(&self) -> usize {
        self.layers.get("group.share.max.share.sessions")
    }
}

impl OffsetReset {
    fn parse(text: &str) -> Option<Self> {
        let span: Span = match text {
            "earliest" => return Some(Self::Earliest),
            "latest" => return Some(Self::Latest),
            _ => text.strip_prefix("by_duration:")?.parse().ok()?,
        };
        // Java's durations have no unit above the day.
        let span = Some(span).filter(|span| span.get_weeks() == 0 && !span.is_negative())?;
        let age = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Some(Self::ByDuration { age_ms: age.as_millis().try_into().ok()? })
    }
}

/// What the table's checks cannot say of a group's settings.
pub(super) fn check(settings: &Settings) -> Result<(), String> {
    let get = |name| settings.get(name).map(|text| text.trim());
    if let Some(text) = get(OFFSET_RESET).filter(|text| OffsetReset::parse(text).is_none()) {
        return Err(format!(
            "{OFFSET_RESET} cannot be {}: expected a duration such as by_duration:P1DT12H",
            quoted(text)
        ));
    }
    if get(DEAD_LETTER_TOPIC).is_some_and(|topic| topic.starts_with("__")) {
        return Err(format!("{DEAD_LETTER_TOPIC} cannot begin with __, as internal topics do"));
    }
    Ok(())
}
