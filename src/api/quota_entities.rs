//! How the requests about quotas name an entity.

use super::config_resources::invalid;
use crate::metadata::{EntityName, QuotaEntity};
use crate::protocol::ApiError;

/// Every array of three here is in this order.
pub const ENTITY_TYPES: [&str; 3] = ["user", "client-id", "ip"];

pub fn names(entity: &QuotaEntity) -> [Option<&EntityName>; 3] {
    [&entity.user, &entity.client_id, &entity.ip].map(Option::as_ref)
}

pub fn place_of(entity_type: &str) -> Result<usize, ApiError> {
    ENTITY_TYPES.iter().position(|known| *known == entity_type).ok_or_else(|| {
        invalid(format!("Quotas are for a user, client-id or ip, not for '{entity_type:.100}'."))
    })
}

pub fn check_combination<T>(parts: &[Option<T>; 3]) -> Result<(), ApiError> {
    match parts {
        [Some(_), _, Some(_)] | [_, Some(_), Some(_)] => {
            Err(invalid("An ip cannot be combined with a user or a client-id."))
        }
        _ => Ok(()),
    }
}
