//! Lists settings with their values and sources, as DescribeConfigs and CreateTopics report them.

use std::collections::BTreeSet;

use super::layers::{Layers, Source};
use super::table::{Change, Effect, Setting, TABLE};
use super::{BrokerConfig, Kind, Settings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub name: String,
    /// `None` for a secret too.
    pub value: Option<String>,
    pub source: Source,
    pub read_only: bool,
    pub sensitive: bool,
    pub kind: Kind,
    /// Every value that bears on this one, strongest first.
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: String,
    pub value: Option<String>,
    pub source: Source,
}

impl Described {
    fn new(
        name: &str,
        setting: Option<&Setting>,
        mut value: Option<String>,
        mut synonyms: Vec<Synonym>,
    ) -> Self {
        let kind = setting.map_or(Kind::Unknown, |setting| setting.kind);
        // Nobody can say that the value of an unknown setting is no secret.
        let sensitive = matches!(kind, Kind::Password | Kind::Unknown);
        if sensitive {
            value = None;
            synonyms.iter_mut().for_each(|synonym| synonym.value = None);
        }
        Self {
            name: name.to_owned(),
            value,
            source: synonyms.first().map_or(Source::Default, |synonym| synonym.source),
            read_only: setting
                .is_none_or(|setting| setting.change == Change::Fixed || setting.name != name),
            sensitive,
            kind,
            synonyms,
        }
    }

    /// What the setting is for, and whether it does anything here.
    pub fn documentation(&self) -> Option<String> {
        let setting = (TABLE.topic.get(&*self.name))
            .or_else(|| TABLE.group.get(&*self.name))
            .or_else(|| TABLE.topic_setting_of(&self.name))
            .or_else(|| TABLE.broker_setting(&self.name))?;
        let verdict = match setting.effect {
            Effect::Effective => "",
            Effect::Pending => " It has no effect yet.",
            Effect::Meaningless => " It means nothing here.",
            Effect::Refused => " Only the default is accepted.",
        };
        Some(format!("{}{verdict}", setting.doc))
    }
}

/// Every setting of a topic.
pub fn describe_topic(broker: &BrokerConfig, overrides: &Settings) -> Vec<Described> {
    describe_own(broker, TABLE.topic.values(), Source::Topic, overrides)
}

/// Only those that the topic sets itself.
pub fn describe_topic_overrides(broker: &BrokerConfig, overrides: &Settings) -> Vec<Described> {
    let settings = overrides.keys().filter_map(|name| TABLE.topic.get(&**name));
    describe_own(broker, settings, Source::Topic, overrides)
}

/// Every setting of a group.
pub fn describe_group(broker: &BrokerConfig, overrides: &Settings) -> Vec<Described> {
    describe_own(broker, TABLE.group.values(), Source::Group, overrides)
}

fn describe_own(
    broker: &BrokerConfig,
    known: impl Iterator<Item = &'static Setting>,
    source: Source,
    overrides: &Settings,
) -> Vec<Described> {
    let describe = |setting: &Setting| {
        let value = broker.layers.topic_value(setting, overrides);
        let own = overrides.contains_key(setting.name).then(|| Synonym {
            name: setting.name.to_owned(),
            value: value.clone(),
            source,
        });
        let inherited = setting.broker_names.iter().take(1);
        let inherited = inherited.flat_map(|name| synonyms(&broker.layers, name));
        // Kafka names a default that no broker setting gives only for groups.
        let default =
            (source == Source::Group && setting.broker_names.is_empty()).then(|| Synonym {
                name: setting.name.to_owned(),
                value: setting.default.map(str::to_owned),
                source: Source::Default,
            });
        Described::new(
            setting.name,
            Some(setting),
            value,
            own.into_iter().chain(inherited).chain(default).collect(),
        )
    };
    let shown = |setting: &&Setting| !setting.hidden || overrides.contains_key(setting.name);
    known.filter(shown).map(describe).collect()
}

/// Every setting of this broker.
pub fn describe_broker(broker: &BrokerConfig) -> Vec<Described> {
    let layers = &broker.layers;
    let known = TABLE.broker.values().filter(|setting| !setting.hidden).map(|setting| setting.name);
    let set = [&layers.this_broker, &layers.cluster_wide, &layers.file];
    let set = set.into_iter().flat_map(|settings| settings.keys().map(String::as_str));
    let describe = |name| {
        Described::new(name, TABLE.broker_setting(name), layers.value(name), synonyms(layers, name))
    };
    set.chain(known.map(|name| -> &str { name }))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(describe)
        .collect()
}

/// The dynamic settings that all brokers share: only those that are set, as they were written.
pub fn describe_cluster(cluster_wide: &Settings) -> Vec<Described> {
    let describe = |(name, value): (&String, &String)| {
        let value = Some(value.clone());
        let own =
            Synonym { name: name.clone(), value: value.clone(), source: Source::DynamicCluster };
        Described::new(name, TABLE.broker_setting(name), value, vec![own])
    };
    cluster_wide.iter().map(describe).collect()
}

/// The values given to a broker setting and to its other names, source by source. Kafka starts the
/// list at the first one given under this very name, so `log.roll.hours` alone does not show as a
/// source of `log.roll.ms`.
fn synonyms(layers: &Layers, name: &str) -> Vec<Synonym> {
    let names = match (TABLE.topic_setting_of(name), TABLE.broker_setting(name)) {
        (Some(topic), _) => topic.broker_names.clone(),
        (_, Some(unprefixed)) if unprefixed.name != name => vec![name, unprefixed.name],
        _ => vec![name],
    };
    let given = Source::OF_BROKER.into_iter().flat_map(|source| {
        names.iter().filter_map(move |&name| {
            let value = Some(layers.written(source, name)?.to_owned());
            Some(Synonym { name: name.to_owned(), value, source })
        })
    });
    given.skip_while(|synonym| synonym.name != name).collect()
}
