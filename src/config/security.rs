//! Security protocols, and the settings that hold for one listener or one client.

use std::fmt;
use std::ops::Bound;
use std::str::FromStr;
use std::sync::Arc;

use super::layers::{Layers, typed};
use super::table::TABLE;
use super::{BrokerConfig, ConfigError, Settings, quoted};

const LISTENER_PREFIX: &str = "listener.name.";

/// The numbers are Kafka's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SecurityProtocol {
    #[default]
    Plaintext = 0,
    Ssl = 1,
    SaslPlaintext = 2,
    SaslSsl = 3,
}

impl SecurityProtocol {
    pub fn name(self) -> &'static str {
        ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"][self as usize]
    }

    pub fn uses_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    pub fn uses_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }
}

impl FromStr for SecurityProtocol {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = [Self::Plaintext, Self::Ssl, Self::SaslPlaintext, Self::SaslSsl];
        all.into_iter().find(|it| it.name().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            format!("{} is not PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", quoted(text))
        })
    }
}

impl fmt::Display for SecurityProtocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// The settings as one listener, one of its SASL mechanisms, or a client sees them. A name with a
/// longer prefix wins, whatever its source.
#[derive(Clone, Debug)]
pub struct ScopedSettings {
    layers: Layers,
    /// Longest first.
    prefixes: Vec<String>,
}

impl BrokerConfig {
    /// With `listener.name.LISTENER.` before plain names.
    pub fn of_listener(&self, listener: &str) -> ScopedSettings {
        let prefixes = vec![format!("{LISTENER_PREFIX}{listener}.")];
        ScopedSettings { layers: self.layers.clone(), prefixes }
    }
}

impl ScopedSettings {
    /// The pairs of a Kafka client's properties file, with its `security.protocol`. The `ssl.` and
    /// `sasl.` settings are checked as a broker's are.
    pub fn of_client(
        properties: impl IntoIterator<Item = (String, String)>,
    ) -> Result<(SecurityProtocol, Self), ConfigError> {
        let mut file = Settings::new();
        for (name, text) in properties {
            let (name, mut text) = (name.trim(), text.trim().to_owned());
            let is_security = name.starts_with("ssl.") || name.starts_with("sasl.");
            if let Some(setting) = TABLE.broker.get(name).filter(|_| is_security) {
                text = setting.respell(&text);
                setting.accept(&text).map_err(ConfigError::InvalidConfig)?;
            }
            file.insert(name.to_owned(), text);
        }
        let protocol = file.get("security.protocol").map(|text| text.parse()).transpose();
        let protocol = protocol.map_err(|problem| {
            ConfigError::InvalidConfig(format!("security.protocol {problem}"))
        })?;
        let layers = Layers { file: Arc::new(file), ..Layers::default() };
        Ok((protocol.unwrap_or_default(), Self { layers, prefixes: Vec::new() }))
    }

    /// With `listener.name.LISTENER.MECHANISM.` before all else.
    pub fn of_mechanism(&self, mechanism: &str) -> Self {
        let own = self.prefixes.last().map(|listener| format!("{listener}{mechanism}."));
        let prefixes = own.into_iter().chain(self.prefixes.last().cloned()).collect();
        Self { layers: self.layers.clone(), prefixes }
    }

    /// The value that is given under a prefix, if there is one.
    pub fn prefixed(&self, name: &str) -> Option<String> {
        let Layers { this_broker, cluster_wide, file } = &self.layers;
        self.prefixes.iter().find_map(|prefix| {
            // Kafka passes over a prefix that is not in lower case, which could leave a listener open.
            // The name itself must be exact: in another spelling it is unknown, and went unchecked.
            let is_meant = |written: &str| {
                written.strip_suffix(name).is_some_and(|it| it.eq_ignore_ascii_case(prefix))
            };
            let (_, text) = [this_broker, cluster_wide, file]
                .into_iter()
                .flat_map(|settings| prefixed_settings(settings).rev())
                .find(|(written, _)| is_meant(written))?;
            TABLE.broker.get(name).map_or(Some(text.clone()), |it| it.normalize(text).ok())
        })
    }

    /// The value in force, which may be empty. The name need not be in the table.
    pub fn value(&self, name: &str) -> Option<String> {
        let unlisted = || self.layers.file.get(name).cloned();
        self.prefixed(name).or_else(|| self.layers.value(name)).or_else(unlisted)
    }

    /// The value in force, unless it is the default.
    pub fn given(&self, name: &str) -> Option<String> {
        self.prefixed(name).or_else(|| self.layers.file.get(name).cloned())
    }

    /// The value in force, unless there is none or an empty one.
    pub fn optional<T: FromStr>(&self, name: &str) -> Option<T> {
        self.value(name).filter(|value| !value.is_empty())?.parse().ok()
    }

    /// The value in force of a setting that has a default.
    pub fn get<T: FromStr>(&self, name: &str) -> T {
        typed(name, self.value(name))
    }
}

fn prefixed_settings(settings: &Settings) -> impl DoubleEndedIterator<Item = (&String, &String)> {
    // A slash is the character after a dot.
    settings.range::<str, _>((Bound::Included(LISTENER_PREFIX), Bound::Excluded("listener.name/")))
}

/// Whether a listener may have its own value of this setting.
pub(super) fn is_per_listener(name: &str) -> bool {
    let others = ["connections.max.reauth.ms", "max.connections", "max.connection.creation.rate"];
    name.starts_with("ssl.") || name.starts_with("sasl.") || others.contains(&name)
}

/// A warning for each setting of the file whose prefix names none of these listeners.
pub(super) fn stray_prefixes(layers: &Layers, listeners: &[&str]) -> Vec<String> {
    let is_stray = |name: &&String| {
        let listener = name[LISTENER_PREFIX.len()..].split('.').next().unwrap_or_default();
        !listeners.iter().any(|known| known.eq_ignore_ascii_case(listener))
    };
    let strays = prefixed_settings(&layers.file).map(|(name, _)| name).filter(is_stray);
    strays
        .map(|name| format!("ignoring {}: this node has no such listener", quoted(name)))
        .collect()
}
