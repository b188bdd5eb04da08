//! Decides whether a set of settings may start the broker, and what to warn of.

use std::sync::Arc;

use super::layers::Layers;
use super::table::{Change, Effect, TABLE};
use super::{Settings, authorizer, group, quoted, security};

pub fn check(
    settings: impl IntoIterator<Item = (String, String)>,
) -> Result<(Layers, Vec<String>), String> {
    let given: Settings =
        settings.into_iter().map(|(name, value)| (name.trim().to_owned(), value)).collect();
    let mut file = Settings::new();
    let (mut warnings, mut pending, mut meaningless) = (Vec::new(), Vec::new(), Vec::new());
    for (name, text) in &given {
        let Some(setting) = TABLE.broker_setting(name) else {
            // Anything else may be a stray line of a secret, so it is neither printed nor kept.
            if looks_like_a_name(name) {
                warnings.push(unknown(name));
                file.insert(name.clone(), text.clone());
            } else {
                warnings.push("ignoring a line that is not a setting".to_owned());
            }
            continue;
        };
        if setting.change == Change::Shared {
            return Err(format!("{name} cannot be set in a file: set it on the running cluster"));
        }
        let text = setting.respell(text.trim());
        setting.accept(&text)?;
        file.insert(name.clone(), text);
        match setting.effect {
            Effect::Meaningless => meaningless.push(quoted(name)),
            Effect::Pending => pending.push(quoted(name)),
            Effect::Effective
                if setting.name != name && !security::is_per_listener(setting.name) =>
            {
                pending.push(quoted(name))
            }
            Effect::Effective | Effect::Refused => {}
        }
    }
    for (names, verdict) in [(meaningless, "mean nothing here"), (pending, "have no effect yet")] {
        if !names.is_empty() {
            warnings.push(format!("these settings {verdict}: {}", names.join(", ")));
        }
    }
    let mut layers = Layers { file: Arc::new(file), ..Layers::default() };
    unite_ids(&mut layers)?;
    check_storage(&layers)?;
    super::quotas::check(&layers)?;
    super::credentials::first_credentials(&layers)?;
    group::check_defaults(&layers)?;
    authorizer::check(&layers, &mut warnings)?;
    Ok((layers, warnings))
}

fn looks_like_a_name(name: &str) -> bool {
    name.contains(['.', '_'])
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

fn unknown(name: &str) -> String {
    let lower_case = name.to_ascii_lowercase();
    // A topic setting's name is the commonest slip, and its broker setting is spelled quite unlike it.
    let for_topics = TABLE.topic.get(&*lower_case).and_then(|topic| topic.broker_names.first());
    let nearest = for_topics.or_else(|| {
        TABLE.broker.keys().min_by_key(|known| strsim::osa_distance(known, &lower_case))
    });
    let hint = nearest.map(|known| format!("; the nearest name is {known}")).unwrap_or_default();
    format!("ignoring the unknown setting {}{hint}", quoted(name))
}

/// Gives `node.id` and its older name `broker.id` the same value.
fn unite_ids(layers: &mut Layers) -> Result<(), String> {
    let node_id = layers.file.contains_key("node.id").then(|| layers.get::<i32>("node.id"));
    let broker_id = Some(layers.get::<i32>("broker.id")).filter(|&id| id >= 0);
    if let (Some(node_id), Some(broker_id)) = (node_id, broker_id)
        && node_id != broker_id
    {
        return Err(format!("node.id is {node_id} but broker.id is {broker_id}: set only one"));
    }
    if let Some(id) = node_id.or(broker_id) {
        let both = ["node.id", "broker.id"].map(|name| (name.to_owned(), id.to_string()));
        Arc::make_mut(&mut layers.file).extend(both);
    }
    Ok(())
}

fn check_storage(layers: &Layers) -> Result<(), String> {
    let directories = if layers.file.contains_key("log.dirs") { "log.dirs" } else { "log.dir" };
    if layers.optional::<String>(directories).is_none() {
        return Err(format!("{directories} names no directory"));
    }
    let asks_for_flushes =
        |name: &&&str| layers.optional::<i64>(name).is_some_and(|interval| interval < i64::MAX);
    if !layers.get::<bool>("hotspool.fsync")
        && let Some(name) =
            ["log.flush.interval.messages", "log.flush.interval.ms"].iter().find(asks_for_flushes)
    {
        return Err(format!("{name} asks for flushes, which hotspool.fsync=false turns off"));
    }
    Ok(())
}
