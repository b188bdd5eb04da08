//! Applies and checks a change to the dynamic settings of a topic, a group, a broker or the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::ConfigError::{self, InvalidConfig, InvalidRequest};
use super::layers::{Layers, typed};
use super::table::{Change, Setting, TABLE};
use super::value::{Kind, items};
use super::{Settings, quoted};
use crate::types::limits::{MAX_SETTING_BYTES, MAX_SETTINGS_PER_RESOURCE};

/// Whose settings are altered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Topic,
    Group,
    /// The defaults of all brokers.
    Cluster,
    Broker,
}

#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Alteration {
    /// These settings, and no others.
    Replace(Settings),
    /// An operation for each of these names. Other settings stay.
    Incremental(Vec<(String, Operation)>),
}

#[derive(Clone, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Operation {
    Set(String),
    Delete,
    /// Adds to a list those elements that it lacks.
    Append(String),
    Subtract(String),
}

crate::types::opaque_debug!(Alteration);
crate::types::opaque_debug!(Operation);

/// The settings that `alteration` makes of `current`, if they are valid.
pub fn alter(
    scope: Scope,
    current: &Settings,
    alteration: &Alteration,
) -> Result<Settings, ConfigError> {
    let altered = match alteration {
        Alteration::Replace(settings) => settings.clone(),
        Alteration::Incremental(operations) => {
            let mut settings = current.clone();
            for (name, operation) in operations {
                match apply(scope, name, settings.get(name), operation)? {
                    Some(value) => settings.insert(name.clone(), value),
                    None => settings.remove(name),
                };
            }
            settings
        }
    };
    match scope {
        Scope::Topic => check_topic_settings(&altered)?,
        Scope::Group => check_known(&TABLE.group, "group", &altered)?,
        Scope::Cluster | Scope::Broker => check_broker_settings(scope, &altered)?,
    }
    Ok(altered)
}

fn apply(
    scope: Scope,
    name: &str,
    current: Option<&String>,
    operation: &Operation,
) -> Result<Option<String>, ConfigError> {
    // Like Kafka, an unset list starts from the table's default and not from the broker's.
    let list = || {
        let settings = match scope {
            Scope::Topic => &TABLE.topic,
            Scope::Group => &TABLE.group,
            Scope::Cluster | Scope::Broker => &TABLE.broker,
        };
        let setting = settings.get(name).filter(|setting| setting.kind == Kind::List);
        let setting = setting.ok_or_else(|| {
            InvalidConfig(format!("{} is not a list, so it can only be set whole", quoted(name)))
        })?;
        Ok(items(current.map(String::as_str).or(setting.default).unwrap_or_default()))
    };
    let elements: Vec<_> = match operation {
        Operation::Set(value) => return Ok(Some(value.clone())),
        Operation::Delete => return Ok(None),
        Operation::Append(added) => {
            check_length(name, added)?;
            let mut seen = BTreeSet::new();
            list()?
                .chain(added.split(',').map(str::trim))
                .filter(|&item| seen.insert(item))
                .collect()
        }
        Operation::Subtract(removed) => {
            check_length(name, removed)?;
            let removed: BTreeSet<_> = items(removed).collect();
            list()?.filter(|item| !removed.contains(item)).collect()
        }
    };
    Ok(Some(elements.join(",")))
}

fn check_known(
    known: &BTreeMap<&str, Setting>,
    owner: &str,
    settings: &Settings,
) -> Result<(), ConfigError> {
    for (name, value) in settings {
        check_length(name, value)?;
        let unknown = || InvalidConfig(format!("{} is not a {owner} setting", quoted(name)));
        known.get(&**name).ok_or_else(unknown)?.accept(value).map_err(InvalidConfig)?;
    }
    Ok(())
}

/// Whether a topic may have these settings of its own.
pub fn check_topic_settings(settings: &Settings) -> Result<(), ConfigError> {
    check_known(&TABLE.topic, "topic", settings)?;
    let lag_ms =
        |name| typed::<i64>(name, Layers::default().topic_value(&TABLE.topic[name], settings));
    let (least, most) = ("min.compaction.lag.ms", "max.compaction.lag.ms");
    if lag_ms(least) > lag_ms(most) {
        return Err(InvalidConfig(format!("{least} cannot exceed {most}")));
    }
    Ok(())
}

fn check_broker_settings(scope: Scope, settings: &Settings) -> Result<(), ConfigError> {
    if settings.len() > MAX_SETTINGS_PER_RESOURCE {
        return Err(InvalidConfig(format!("more than {MAX_SETTINGS_PER_RESOURCE} settings")));
    }
    for (name, value) in settings {
        check_length(name, value)?;
        // Kafka keeps names that it does not know, for plug-ins, and so tools may send some.
        if let Some(setting) = TABLE.broker_setting(name) {
            check_change(scope, name, setting).map_err(InvalidRequest)?;
            setting.accept(value).map_err(InvalidRequest)?;
        }
    }
    Ok(())
}

fn check_change(scope: Scope, name: &str, setting: &Setting) -> Result<(), String> {
    let problem = match setting.change {
        Change::Fixed => "cannot change while the broker runs",
        // Whoever takes a user out of JAAS must not be left to think that it worked.
        // Nobody can log in by Kerberos, so its settings mean nothing either way.
        _ if setting.name.starts_with("sasl.") && !setting.name.starts_with("sasl.kerberos.") => {
            "is read only from the file, at the start"
        }
        Change::Listener if name == setting.name => "needs a prefix listener.name.LISTENER.",
        Change::Listener | Change::Broker if scope == Scope::Cluster => {
            "can be set only for one broker at a time"
        }
        Change::Shared if scope == Scope::Broker => "can be set only for all brokers at once",
        _ => return Ok(()),
    };
    Err(format!("{} {problem}", quoted(name)))
}

fn check_length(name: &str, value: &str) -> Result<(), ConfigError> {
    if name.len().max(value.len()) > MAX_SETTING_BYTES {
        let name = quoted(name);
        return Err(InvalidConfig(format!(
            "{name} or its value is over {MAX_SETTING_BYTES} bytes"
        )));
    }
    Ok(())
}
