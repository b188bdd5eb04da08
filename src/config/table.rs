//! Reads `settings.table`, whose head explains its columns.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::value::Kind;

/// What a setting does in Hotspool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Effective,
    /// Accepted, but its feature is not built.
    Pending,
    /// Accepted, but there is nothing here for it to tune.
    Meaningless,
    /// To ignore it would be unsafe, so only its default is accepted.
    Refused,
}

/// Where a setting may be altered while the broker runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Fixed,
    Cluster,
    /// Only for all brokers at once, and not in a file.
    Shared,
    Broker,
    Listener,
    Topic,
    Group,
}

pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub hidden: bool,
    pub default: Option<&'static str>,
    pub check: &'static str,
    pub change: Change,
    pub effect: Effect,
    pub doc: &'static str,
    /// The broker settings that give a topic or group setting its default, strongest first.
    pub broker_names: Vec<&'static str>,
}

pub struct Table {
    pub broker: BTreeMap<&'static str, Setting>,
    pub topic: BTreeMap<&'static str, Setting>,
    pub group: BTreeMap<&'static str, Setting>,
    /// For a broker setting, the topic setting whose default it gives.
    topic_names: BTreeMap<&'static str, &'static str>,
}

pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table::parse(include_str!("settings.table")));

impl Table {
    fn parse(text: &'static str) -> Self {
        let [mut broker, mut topic, mut group] = <[BTreeMap<_, _>; 3]>::default();
        let mut heading = ("", "");
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            if let Some(next) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                heading = next;
                continue;
            }
            let setting = Setting::parse(line, heading);
            let settings = match setting.change {
                Change::Topic => &mut topic,
                Change::Group => &mut group,
                _ => &mut broker,
            };
            assert!(settings.insert(setting.name, setting).is_none(), "listed twice: {line}");
        }
        let topic_names = (topic.values())
            .flat_map(|setting| setting.broker_names.iter().map(|&name| (name, setting.name)))
            .collect();
        Self { broker, topic, group, topic_names }
    }

    /// The broker setting that `name` stands for, with or without a prefix
    /// `listener.name.LISTENER.` or `listener.name.LISTENER.MECHANISM.`.
    pub fn broker_setting(&self, name: &str) -> Option<&Setting> {
        self.broker.get(name).or_else(|| {
            let (_listener, rest) = name.strip_prefix("listener.name.")?.split_once('.')?;
            self.broker.get(rest).or_else(|| self.broker.get(rest.split_once('.')?.1))
        })
    }

    /// The topic setting whose default this broker setting gives.
    pub fn topic_setting_of(&self, broker_name: &str) -> Option<&Setting> {
        self.topic_names.get(broker_name).map(|name| &self.topic[name])
    }
}

impl Setting {
    fn parse(line: &'static str, (effect, heading_doc): (&str, &'static str)) -> Self {
        let mut columns = line.split('|').map(str::trim);
        let [name, kind, default, check, change, doc, broker_names] =
            std::array::from_fn(|_| columns.next().unwrap_or_default());
        Self {
            name,
            kind: match kind.trim_end_matches(" hidden") {
                "boolean" => Kind::Boolean,
                "string" => Kind::String,
                "int" => Kind::Int,
                "short" => Kind::Short,
                "long" => Kind::Long,
                "double" => Kind::Double,
                "list" => Kind::List,
                "class" => Kind::Class,
                "password" => Kind::Password,
                _ => panic!("unknown type: {line}"),
            },
            hidden: kind.ends_with(" hidden"),
            default: (default != "~").then_some(default),
            check,
            change: match change {
                "fixed" => Change::Fixed,
                "cluster" => Change::Cluster,
                "shared" => Change::Shared,
                "broker" => Change::Broker,
                "listener" => Change::Listener,
                "topic" => Change::Topic,
                "group" => Change::Group,
                _ => panic!("unknown change: {line}"),
            },
            effect: match effect {
                "effective" => Effect::Effective,
                "pending" => Effect::Pending,
                "meaningless" => Effect::Meaningless,
                "refused" => Effect::Refused,
                _ => panic!("unknown effect: {effect}"),
            },
            doc: if doc.is_empty() { heading_doc.trim() } else { doc },
            broker_names: broker_names.split_terminator(',').collect(),
        }
    }
}
