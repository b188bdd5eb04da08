//! Pure: changes to quotas, and holding clients to their `controller_mutation_rate`.
//!
//! That rate is kept by the active controller, so it holds for the whole cluster.

use std::net::IpAddr;

use kafka_protocol::ResponseError;

use super::Draft;
use crate::metadata::{QuotaEntity, QuotaKind, Record, structs};
use crate::protocol::ApiError;

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaChange {
    pub entity: QuotaEntity,
    pub address: Option<IpAddr>,
    /// `None` removes that quota.
    pub values: Vec<(QuotaKind, Option<f64>)>,
}

/// A client that creates or deletes partitions.
#[derive(Clone, Debug, PartialEq)]
pub struct Mutator {
    pub user: String,
    pub client_id: String,
    /// Whether it knows THROTTLING_QUOTA_EXCEEDED. Otherwise it is only slowed down.
    pub can_be_refused: bool,
}

structs! {
    QuotaChange { entity, address, values }
    Mutator { user, client_id, can_be_refused }
}

pub fn alter(draft: &mut Draft, changes: Vec<QuotaChange>) {
    for QuotaChange { entity, address, values } in changes {
        let old = draft.image().quotas().of_entity(&entity).cloned().unwrap_or_default();
        let mut quotas = old.clone();
        values.into_iter().for_each(|(kind, value)| quotas.set(kind, value));
        quotas.address = address.or(old.address).filter(|_| quotas.values().next().is_some());
        if quotas != old {
            draft.add(Record::Quotas { entity, quotas });
        }
    }
}

/// The partitions that one command has created or deleted.
#[derive(Default)]
pub struct Mutations {
    pub count: f64,
    /// Once the count is above this, further topics are refused.
    pub allowed: Option<f64>,
    pub has_refused: bool,
}

impl Mutations {
    /// One topic may overdraw the allowance, or a large one could never be created.
    pub fn charge(&mut self, partitions: usize) -> Result<(), ApiError> {
        if self.allowed.is_some_and(|allowed| self.count > allowed) {
            self.has_refused = true;
            return Err(ResponseError::ThrottlingQuotaExceeded.into());
        }
        self.count += partitions as f64;
        Ok(())
    }
}
