//! Finds the JAAS entry and the settings of one mechanism.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};

use super::Mechanism;
use super::jaas::{self, Entry};
use crate::config::ScopedSettings;
use crate::security::java_options::property;

const JAAS_SETTING: &str = "sasl.jaas.config";
const JAAS_PROPERTY: &str = "java.security.auth.login.config";
const KAFKA_PACKAGE: &str = "org.apache.kafka.common.security.";
const PLAIN_MODULE: &str = "plain.PlainLoginModule";
const SCRAM_MODULE: &str = "scram.ScramLoginModule";
const OAUTH_MODULE: &str = "oauthbearer.OAuthBearerLoginModule";

const CLASS_SETTINGS: [&str; 4] = [
    "sasl.client.callback.handler.class",
    "sasl.login.callback.handler.class",
    "sasl.login.class",
    "sasl.server.callback.handler.class",
];

pub struct Options {
    settings: ScopedSettings,
    /// Without options if JAAS has none for the mechanism.
    pub entry: Entry,
}

impl Options {
    /// `listener` is `None` for a tool.
    pub fn read(
        settings: &ScopedSettings,
        listener: Option<&str>,
        mechanism: Mechanism,
    ) -> Result<Self> {
        let settings = settings.of_mechanism(mechanism.name());
        let entries = entries(&settings, listener)?;
        entries.iter().try_for_each(check_module)?;
        // Java lets either of the first two give the other's mechanism its name and password.
        let modules: &[_] = match mechanism {
            Mechanism::Plain => &[PLAIN_MODULE, SCRAM_MODULE],
            Mechanism::Scram(_) => &[SCRAM_MODULE, PLAIN_MODULE],
            Mechanism::OAuthBearer => &[OAUTH_MODULE],
        };
        let entry = modules.iter().find_map(|it| entries.iter().find(|entry| is_of(entry, it)));
        let options = Self { settings, entry: entry.cloned().unwrap_or_default() };
        for setting in CLASS_SETTINGS {
            options.check_class(setting, |class| class.starts_with(KAFKA_PACKAGE))?;
        }
        Ok(options)
    }

    pub fn has_plain_module(&self) -> bool {
        is_of(&self.entry, PLAIN_MODULE)
    }

    pub fn setting(&self, name: &str) -> Option<String> {
        self.settings.optional(name)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.setting(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        number(name, self.setting(name).as_deref())
    }

    /// Of a setting in milliseconds that has a default.
    pub fn duration(&self, name: &str) -> Result<Duration> {
        Ok(Duration::from_millis(self.number(name)?.unwrap_or_default()))
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.entry.option(name).filter(|value| !value.is_empty())
    }

    pub fn option_number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        number(name, self.option(name))
    }

    pub fn check_class(&self, setting: &str, is_built_in: impl Fn(&str) -> bool) -> Result<()> {
        match self.setting(setting) {
            Some(class) if !is_built_in(&class) => Err(Self::lacks_class(setting, &class)),
            _ => Ok(()),
        }
    }

    pub fn lacks_class(setting: &str, class: &str) -> Error {
        anyhow!("{setting} cannot be {class:?}: Hotspool cannot load Java classes")
    }

    /// As in Kafka, the `ssl.` settings for reaching an identity provider are options of JAAS.
    pub fn provider_tls(&self) -> Result<ScopedSettings> {
        let options = self.entry.options_under("ssl.");
        let pairs = options.map(|(name, value)| (format!("ssl.{name}"), value.to_owned()));
        Ok(ScopedSettings::of_client(pairs)?.1)
    }
}

fn number<T: FromStr>(name: &str, text: Option<&str>) -> Result<Option<T>> {
    let parse = |text: &str| text.trim().parse().ok();
    text.map(|text| parse(text).with_context(|| format!("{name} must be a number of at least 0")))
        .transpose()
}

fn is_of(entry: &Entry, module: &str) -> bool {
    entry.module.strip_prefix(KAFKA_PACKAGE) == Some(module)
}

fn check_module(entry: &Entry) -> Result<()> {
    if [PLAIN_MODULE, SCRAM_MODULE, OAUTH_MODULE].iter().any(|module| is_of(entry, module)) {
        Ok(())
    } else if entry.module.ends_with("Krb5LoginModule") {
        bail!("JAAS names the login module of Kerberos, and Hotspool has no Kerberos")
    } else {
        Err(Options::lacks_class("a JAAS login module", &entry.module))
    }
}

/// A broker's setting without a prefix comes last, since Kafka passes it over.
fn entries(settings: &ScopedSettings, listener: Option<&str>) -> Result<Vec<Entry>> {
    let is_given = |text: &String| !text.is_empty();
    let unprefixed = settings.value(JAAS_SETTING).filter(is_given);
    let (foremost, sections) = match listener {
        Some(name) => (
            settings.prefixed(JAAS_SETTING).filter(is_given),
            vec![format!("{name}.KafkaServer"), "KafkaServer".to_owned()],
        ),
        None => (unprefixed.clone(), vec!["KafkaClient".to_owned()]),
    };
    if foremost.is_none()
        && let Some(entries) = entries_in_file(&sections)?
    {
        return Ok(entries);
    }
    let Some(text) = foremost.or(unprefixed) else { return Ok(Vec::new()) };
    jaas::parse_entries(&text).context("cannot read sasl.jaas.config")
}

/// The first of these sections in the file that `KAFKA_OPTS` names.
fn entries_in_file(names: &[String]) -> Result<Option<Vec<Entry>>> {
    let Some(place) = property(JAAS_PROPERTY) else { return Ok(None) };
    // A second `=` tells Java to read no other file.
    let path = place.trim_start_matches('=').trim_start_matches("file:");
    let read = || {
        let sections = jaas::parse_file(&encoding_rs::UTF_8.decode(&std::fs::read(path)?).0)?;
        let is_named = |name: &str| sections.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
        let mut entries = names.iter().find_map(|name| Some(is_named(name)?.1.clone()));
        for value in entries.iter_mut().flatten().flat_map(|entry| entry.options.values_mut()) {
            *value = expand(value)?;
        }
        anyhow::Ok(entries)
    };
    read().with_context(|| format!("cannot read the JAAS file {path:?}"))
}

/// In a file, `${name}` stands for a Java property. Left as it is, it would be a password that
/// anyone could guess.
fn expand(mut value: &str) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = value.split_once("${")
        && let Some((name, rest)) = after.split_once('}')
    {
        let text =
            property(name).context("a value has a ${...} that KAFKA_OPTS does not define")?;
        expanded.extend([before, &text]);
        value = rest;
    }
    Ok(expanded + value)
}
