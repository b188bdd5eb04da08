//! DescribeClientQuotas: the quotas of the entities that match a filter.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_client_quotas_response::{EntityData, EntryData, ValueData};
use kafka_protocol::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};
use kafka_protocol::protocol::StrBytes;

use super::Context;
use super::config_resources::invalid;
use super::error_fields::code_and_message;
use super::quota_entities::{ENTITY_TYPES, check_combination, names, place_of};
use crate::metadata::{QuotaEntity, Quotas};
use crate::protocol::ApiError;

/// What a filter asks of one type of entity.
#[derive(Clone, Copy)]
enum Wanted<'a> {
    /// With `None`, the default.
    Named(Option<&'a str>),
    /// The default too.
    Any,
}

pub async fn handle(
    context: &Context,
    request: DescribeClientQuotasRequest,
    _version: i16,
) -> DescribeClientQuotasResponse {
    let filter = match filter(&request.components) {
        Ok(filter) => filter,
        Err(error) => return failure(error),
    };
    let matches = |entity: &QuotaEntity| {
        filter.iter().zip(names(entity)).all(|pair| match pair {
            (None, name) => !request.strict || name.is_none(),
            (Some(_), None) => false,
            (Some(Wanted::Any), Some(_)) => true,
            (Some(Wanted::Named(wanted)), Some(name)) => *wanted == name.as_deref(),
        })
    };
    let image = context.shard.image();
    let entries = image.quotas().entities().filter(|(entity, _)| matches(entity)).map(describe);
    DescribeClientQuotasResponse::default().with_entries(Some(entries.collect()))
}

pub fn refuse(
    _: DescribeClientQuotasRequest,
    error: ApiError,
    _version: i16,
) -> DescribeClientQuotasResponse {
    failure(error.code.into())
}

fn failure(error: ApiError) -> DescribeClientQuotasResponse {
    let (code, message) = code_and_message(Some(error));
    DescribeClientQuotasResponse::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_entries(None)
}

fn filter(components: &[ComponentData]) -> Result<[Option<Wanted<'_>>; 3], ApiError> {
    let mut filter = [None; ENTITY_TYPES.len()];
    for ComponentData { entity_type, match_type, _match: name, .. } in components {
        let place = place_of(entity_type).map_err(|error| match entity_type.is_empty() {
            true => error,
            false => ApiError { code: ResponseError::UnsupportedVersion, ..error },
        })?;
        let wanted = match (match_type, name) {
            (0, Some(name)) => Wanted::Named(Some(name)),
            (1, None) => Wanted::Named(None),
            (2, None) => Wanted::Any,
            (0..=2, _) => {
                return Err(invalid("An exact match needs a name, and no other has one."));
            }
            _ => return Err(invalid(format!("There is no match type {match_type}."))),
        };
        if filter[place].replace(wanted).is_some() {
            return Err(invalid(format!("The filter has {} more than once.", ENTITY_TYPES[place])));
        }
    }
    check_combination(&filter)?;
    Ok(filter)
}

fn describe((entity, quotas): (&QuotaEntity, &Quotas)) -> EntryData {
    let parts = ENTITY_TYPES.into_iter().zip(names(entity)).filter_map(|(entity_type, name)| {
        let part = EntityData::default().with_entity_type(entity_type.into());
        Some(part.with_entity_name(name?.clone().map(StrBytes::from)))
    });
    let values = quotas
        .values()
        .map(|(kind, value)| ValueData::default().with_key(kind.name().into()).with_value(value));
    EntryData::default().with_entity(parts.collect()).with_values(values.collect())
}
