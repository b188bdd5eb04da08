//! Where a value comes from, and which source wins.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::Settings;
use super::table::{Setting, TABLE};

/// The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    DynamicBroker = 2,
    DynamicCluster = 3,
    File = 4,
    Default = 5,
    Logger = 6,
    Group = 8,
}

impl Source {
    /// The sources of a broker's settings, strongest first.
    pub(super) const OF_BROKER: [Self; 4] =
        [Self::DynamicBroker, Self::DynamicCluster, Self::File, Self::Default];
}

#[derive(Clone, Default)]
pub struct Layers {
    pub this_broker: Arc<Settings>,
    pub cluster_wide: Arc<Settings>,
    pub file: Arc<Settings>,
}

/// Prints nothing, because values may be secrets.
impl fmt::Debug for Layers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Layers").finish_non_exhaustive()
    }
}

impl Layers {
    /// What one source says of a broker setting, as it was written.
    pub fn written(&self, source: Source, name: &str) -> Option<&str> {
        match source {
            Source::Topic | Source::Logger | Source::Group => None,
            Source::DynamicBroker => self.this_broker.get(name).map(String::as_str),
            Source::DynamicCluster => self.cluster_wide.get(name).map(String::as_str),
            Source::File => self.file.get(name).map(String::as_str),
            Source::Default => TABLE.broker.get(name)?.default,
        }
    }

    /// The value in force of a broker setting. A stored value that fails its check, as one from
    /// another release might, is passed over.
    pub fn value(&self, name: &str) -> Option<String> {
        let setting = TABLE.broker_setting(name)?;
        let mut written = Source::OF_BROKER.iter().filter_map(|&source| self.written(source, name));
        written.find_map(|text| setting.normalize(text).ok())
    }

    /// The value in force of a broker setting, unless it has none or an empty one.
    pub fn optional<T: FromStr>(&self, name: &str) -> Option<T> {
        self.value(name).filter(|value| !value.is_empty())?.parse().ok()
    }

    /// The value in force of a broker setting that has a default.
    pub fn get<T: FromStr>(&self, name: &str) -> T {
        typed(name, self.value(name))
    }

    /// The value in force of a topic setting, or of a group's.
    pub fn topic_value(&self, setting: &Setting, overrides: &Settings) -> Option<String> {
        let own = overrides.get(setting.name).and_then(|text| setting.normalize(text).ok());
        own.or_else(|| setting.broker_names.iter().find_map(|name| self.topic_default(name)))
            .or_else(|| setting.default.map(str::to_owned))
    }

    /// A broker setting's value in the unit of the topic setting that it stands for.
    fn topic_default(&self, name: &str) -> Option<String> {
        let value = self.value(name)?;
        let unit_ms = match name.rsplit('.').next() {
            Some("hours") => 3_600_000,
            Some("minutes") => 60_000,
            _ if name == "log.retention.ms" => 1,
            _ => return Some(value),
        };
        // Any negative retention means "for ever", which a topic spells -1.
        Some((value.parse::<i64>().ok()? * unit_ms).max(-1).to_string())
    }
}

/// Reads a value that has passed its check.
pub fn typed<T: FromStr>(name: &str, value: Option<String>) -> T {
    let parsed = value.and_then(|value| value.parse().ok());
    parsed.unwrap_or_else(|| panic!("the table's default and check of {name} must fit its field"))
}
