//! AlterClientQuotas: sets or removes the quotas of users, client ids and addresses.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::alter_client_quotas_request::{EntryData, OpData};
use kafka_protocol::messages::alter_client_quotas_response as response;
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::config_resources::invalid;
use super::error_fields::{check_entity_count, code_and_message};
use super::quota_entities::{check_combination, place_of};
use crate::controller::QuotaChange;
use crate::metadata::{Image, QuotaEntity, QuotaKind};
use crate::protocol::ApiError;
use crate::quota::Resolver;
use crate::types::limits::MAX_ENTITY_NAME_BYTES;

/// An entity as the request gives it: names by their type.
type Parts = BTreeMap<StrBytes, Option<StrBytes>>;

fn parts(entry: &EntryData) -> Parts {
    entry.entity.iter().map(|it| (it.entity_type.clone(), it.entity_name.clone())).collect()
}

pub async fn handle(
    context: &Context,
    request: AlterClientQuotasRequest,
    version: i16,
) -> AlterClientQuotasResponse {
    if let Err(error) = check_entity_count(request.entries.len()) {
        return refuse(request, error, version);
    }
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    request.entries.iter().for_each(|entry| entries.entry(parts(entry)).or_default().push(entry));

    let (image, resolver) = (context.shard.image(), Resolver::start());
    let (mut changes, mut outcomes) = (Vec::new(), Vec::new());
    for (parts, mentions) in entries {
        let change = match mentions[..] {
            [entry] => change(&parts, &entry.ops, &image, &resolver).await,
            _ => Err(invalid("The request names this entity more than once.")),
        };
        outcomes.push((parts, change.map(|change| changes.push(change))));
    }
    let stored = match request.validate_only || changes.is_empty() {
        true => Ok(()),
        false => context.shard.controller().alter_quotas(changes).await,
    };
    respond(outcomes.into_iter().map(|(parts, outcome)| (parts, outcome.and(stored.clone()))))
}

pub fn refuse(
    request: AlterClientQuotasRequest,
    error: ApiError,
    _version: i16,
) -> AlterClientQuotasResponse {
    respond(request.entries.iter().map(|entry| (parts(entry), Err(error.clone()))))
}

fn respond(
    outcomes: impl Iterator<Item = (Parts, Result<(), ApiError>)>,
) -> AlterClientQuotasResponse {
    let entries = outcomes.map(|(parts, outcome)| {
        let parts = parts.into_iter().map(|(entity_type, name)| {
            response::EntityData::default().with_entity_type(entity_type).with_entity_name(name)
        });
        let (code, message) = code_and_message(outcome.err());
        response::EntryData::default()
            .with_entity(parts.collect())
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterClientQuotasResponse::default().with_entries(entries.collect())
}

async fn change(
    parts: &Parts,
    operations: &[OpData],
    image: &Image,
    resolver: &Resolver,
) -> Result<QuotaChange, ApiError> {
    let entity = entity(parts)?;
    let mut keys = BTreeSet::new();
    if !operations.iter().all(|operation| keys.insert(&operation.key)) {
        return Err(invalid("The request names a quota of this entity more than once."));
    }
    let values = operations.iter().filter_map(|operation| value(&entity, operation).transpose());
    let values = values.collect::<Result<_, _>>()?;
    let mut address = None;
    if let Some(Some(host)) = &entity.ip {
        address = resolver.address_of(host).await;
        // The quota of a name that no longer resolves can still be removed.
        if address.is_none() && image.quotas().of_entity(&entity).is_none() {
            return Err(invalid(format!("'{host:.300}' is no IP address and no known host.")));
        }
    }
    Ok(QuotaChange { entity, address, values })
}

fn entity(parts: &Parts) -> Result<QuotaEntity, ApiError> {
    if parts.is_empty() {
        return Err(invalid("The entity names no user, client-id or ip."));
    }
    let mut names = [const { None }; 3];
    for (entity_type, name) in parts {
        let place = place_of(entity_type)?;
        if name.as_ref().is_some_and(|name| !(1..=MAX_ENTITY_NAME_BYTES).contains(&name.len())) {
            return Err(invalid(format!("A name must have 1 to {MAX_ENTITY_NAME_BYTES} bytes.")));
        }
        names[place] = Some(name.as_ref().map(StrBytes::to_string));
    }
    check_combination(&names)?;
    let [user, client_id, ip] = names;
    Ok(QuotaEntity { user, client_id, ip })
}

/// `None` for the removal of a quota that the entity cannot have, which succeeds as in Kafka.
fn value(
    entity: &QuotaEntity,
    &OpData { ref key, value, remove, .. }: &OpData,
) -> Result<Option<(QuotaKind, Option<f64>)>, ApiError> {
    let suits = |kind: &QuotaKind| (*kind == QuotaKind::Connections) == entity.ip.is_some();
    let mut kinds = QuotaKind::ALL.into_iter().filter(suits);
    let known = kinds.clone().map(QuotaKind::name);
    let kind = kinds.find(|kind| kind.name() == key.as_str());
    if remove {
        return Ok(kind.map(|kind| (kind, None)));
    }
    let kind = kind.ok_or_else(|| {
        let (key, known) = (key.as_str(), known.collect::<Vec<_>>().join(", "));
        invalid(format!("This entity has no quota '{key:.100}', only {known}."))
    })?;
    let (most, is_whole) = match kind {
        QuotaKind::RequestTime | QuotaKind::Mutations => (f64::MAX, false),
        QuotaKind::ProducedBytes | QuotaKind::FetchedBytes => (i64::MAX as f64, true),
        QuotaKind::Connections => (i32::MAX.into(), true),
    };
    if value > 0.0 && value <= most && !(is_whole && value.fract() > 1e-6) {
        return Ok(Some((kind, Some(value))));
    }
    let number = if is_whole { "a whole number" } else { "a number" };
    Err(invalid(format!("{} must be {number} above 0 and at most {most:e}.", kind.name())))
}
