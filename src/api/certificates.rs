//! Changes of a broker's `ssl.` settings. The stores are its own files, so it checks them itself.

use kafka_protocol::ResponseError;

use crate::config::{self, Alteration, Scope};
use crate::controller::{Resource, refusal};
use crate::protocol::ApiError;
use crate::shard::Shard;

/// Moves the changes that give this broker bad stores out of `accepted`, which has one for each
/// outcome that is good so far. Returns whether any that concern TLS are left.
pub async fn vet(
    shard: &Shard,
    accepted: &mut Vec<(Resource, Alteration)>,
    outcomes: &mut [&mut Result<(), ApiError>],
) -> bool {
    let mut concerns_tls = false;
    let admitted = outcomes.iter_mut().filter(|outcome| outcome.is_ok());
    for (outcome, (resource, alteration)) in admitted.zip(std::mem::take(accepted)) {
        if matches!(resource, Resource::Broker(_)) {
            **outcome = check(shard, &alteration).await.map(|concerns| concerns_tls |= concerns);
        }
        if outcome.is_ok() {
            accepted.push((resource, alteration));
        }
    }
    concerns_tls
}

async fn check(shard: &Shard, alteration: &Alteration) -> Result<bool, ApiError> {
    let (broker, image) = (shard.config(), shard.image());
    let current = image.broker_settings(broker.node_id);
    let names: Vec<_> = match alteration {
        Alteration::Replace(settings) => settings.keys().chain(current.keys()).collect(),
        Alteration::Incremental(operations) => operations.iter().map(|(name, _)| name).collect(),
    };
    let names = names.into_iter().filter(|name| name.contains("ssl."));
    let names: Vec<_> = names.map(|name| name.to_ascii_lowercase()).collect();
    if names.is_empty() {
        return Ok(false);
    }
    let altered = config::alter(Scope::Broker, current, alteration).map_err(refusal)?;
    let is_concerned = |listener: &str| {
        let prefix = format!("listener.name.{}.ssl.", listener.to_ascii_lowercase());
        names.iter().any(|name| name.starts_with("ssl.") || name.starts_with(&prefix))
    };
    let proposed = broker.with_dynamic(image.cluster_settings(), &altered);
    let checked = shard.transport().keyring.check(&proposed, is_concerned).await;
    checked.map_err(|error| ApiError::new(ResponseError::InvalidRequest, format!("{error:#}")))?;
    Ok(true)
}
