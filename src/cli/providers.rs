//! Kafka's three providers of values, which keep secrets out of a file of settings:
//! `${file:PATH:KEY}`, `${directory:PATH:FILE}` and `${env:NAME}`, under names that the user gives.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::start::read_properties;
use crate::config::{Settings, items};

pub const PROVIDERS: &str = "config.providers";
const PACKAGE: &str = "org.apache.kafka.common.config.provider.";

#[derive(Clone, Copy)]
enum Provider {
    File,
    Directory,
    Environment,
}

/// The settings with their references replaced, and without those that declare providers.
pub fn substitute(
    settings: impl IntoIterator<Item = (String, String)>,
) -> Result<Vec<(String, String)>> {
    let settings: Settings =
        settings.into_iter().map(|(name, value)| (name.trim().to_owned(), value)).collect();
    let mut providers = BTreeMap::new();
    for alias in items(settings.get(PROVIDERS).map_or("", String::as_str)) {
        let setting = format!("{PROVIDERS}.{alias}.class");
        let class = settings.get(&setting).with_context(|| format!("{setting:?} is not set"))?;
        let provider = match class.trim().strip_prefix(PACKAGE) {
            Some("FileConfigProvider") => Provider::File,
            Some("DirectoryConfigProvider") => Provider::Directory,
            Some("EnvVarConfigProvider") => Provider::Environment,
            _ => bail!(
                "{setting:?} cannot be {class:?}: Hotspool cannot load Java classes, and has only \
                 Kafka's FileConfigProvider, DirectoryConfigProvider and EnvVarConfigProvider"
            ),
        };
        providers.insert(alias, provider);
    }
    let others = settings.iter().filter(|(name, _)| !name.starts_with(PROVIDERS));
    let substituted = others.map(|(name, text)| {
        let value = replace(text, &providers).with_context(|| format!("{name:?} has no value"))?;
        Ok((name.clone(), value))
    });
    substituted.collect()
}

/// What a provider gives is not searched again, and `${...}` without a provider's name stays.
fn replace(text: &str, providers: &BTreeMap<&str, Provider>) -> Result<String> {
    let mut parts = text.split("${");
    let mut value = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let reference = part.split_once('}').and_then(|(reference, rest)| {
            let (alias, place) = reference.split_once(':')?;
            Some((providers.get(alias)?, place.split_once(':').unwrap_or(("", place)), rest))
        });
        match reference {
            Some((provider, (path, key), rest)) => {
                value.extend([&provider.get(path.as_ref(), key)?, rest])
            }
            None => value.extend(["${", part]),
        }
    }
    Ok(value)
}

impl Provider {
    fn get(self, path: &Path, key: &str) -> Result<String> {
        match self {
            Self::File => Settings::from_iter(read_properties(Some(path))?)
                .remove(key)
                .with_context(|| format!("{path:?} lacks {key:?}")),
            Self::Directory => std::fs::read_to_string(path.join(key))
                .with_context(|| format!("cannot read {key:?} in {path:?}")),
            // The error would show a value that is not UTF-8.
            Self::Environment => {
                std::env::var(key).ok().with_context(|| format!("the environment lacks {key:?}"))
            }
        }
    }
}
