mod changes;
mod credentials;
mod descriptions;
mod starts;

use super::table::{Change, Effect, TABLE};
use super::*;

fn settings(lines: &str) -> Settings {
    parse_properties(lines.as_bytes()).unwrap().into_iter().collect()
}

fn start(file: impl AsRef<[u8]>) -> Result<(BrokerConfig, Vec<String>), ConfigError> {
    BrokerConfig::from_settings(parse_properties(file.as_ref())?)
}

fn broker(file: &str) -> BrokerConfig {
    start(file).unwrap().0
}

#[test]
fn every_default_passes_its_own_check_and_every_setting_has_a_doc() {
    for setting in TABLE.broker.values().chain(TABLE.topic.values()).chain(TABLE.group.values()) {
        if let Some(default) = setting.default {
            assert_eq!(setting.accept(default).as_deref(), Ok(default), "{}", setting.name);
        }
        assert!(setting.doc.ends_with('.'), "{}", setting.name);
    }
}

#[test]
fn a_topic_setting_agrees_with_the_broker_settings_behind_it() {
    let defaults = broker("");
    for topic in TABLE.topic.values() {
        let inherited = defaults.layers.topic_value(topic, &Settings::new());
        assert_eq!(inherited.as_deref(), topic.default, "{}", topic.name);
        for name in &topic.broker_names {
            assert_eq!(TABLE.broker[name].effect, topic.effect, "{name}");
        }
        if let Some(name) = topic.broker_names.first() {
            assert_eq!(TABLE.broker[name].change, Change::Cluster, "{name}");
        }
    }
}

#[test]
fn the_manual_names_every_setting_that_takes_effect_or_is_refused() {
    let manual = include_str!("../../../docs/configuration.md");
    for setting in TABLE.broker.values().chain(TABLE.topic.values()).chain(TABLE.group.values()) {
        if matches!(setting.effect, Effect::Effective | Effect::Refused) && !setting.hidden {
            assert!(manual.contains(&format!("`{}`", setting.name)), "{}", setting.name);
        }
    }
}

#[test]
fn no_value_of_any_setting_panics() {
    let values =
        ["", ",", "0", "-1", "-2147483648", "2147483647", "9223372036854775807", "é", "true"];
    let defaults = broker("");
    let mut started = 0;
    for value in values {
        for name in TABLE.broker.keys().chain(TABLE.topic.keys()) {
            let one = Settings::from([(name.to_string(), value.to_owned())]);
            let dynamic = alter(Scope::Broker, &Settings::new(), &Alteration::Replace(one.clone()));
            TopicConfig::resolve(
                &defaults.with_dynamic(&dynamic.unwrap_or_default(), &Settings::new()),
                &one,
            );
            // The search for a nearest name is slow, and is not what is tested here.
            if TABLE.broker.contains_key(name)
                && let Ok((config, _)) = BrokerConfig::from_settings(one)
            {
                TopicConfig::resolve(&config, &Settings::new());
                started += 1;
            }
        }
    }
    assert!(started > TABLE.broker.len());
}
