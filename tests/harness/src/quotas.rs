//! Setting quotas.

use anyhow::Result;
use kafka_protocol::messages::AlterClientQuotasRequest;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};

use crate::Client;
use crate::requests::{check, text};

pub const PRODUCED_BYTES: &str = "producer_byte_rate";
pub const FETCHED_BYTES: &str = "consumer_byte_rate";
pub const REQUEST_TIME: &str = "request_percentage";
pub const MUTATIONS: &str = "controller_mutation_rate";
pub const CONNECTIONS: &str = "connection_creation_rate";

/// `entity` is written as `user=alice,client-id`, where a type without a name means its default. A
/// key without a value is removed.
pub fn quota_entry(entity: &str, values: &[(&str, Option<f64>)]) -> EntryData {
    let parts = entity.split_terminator(',').map(|part| {
        let (entity_type, name) = part.split_once('=').unzip();
        let entity_type = text(entity_type.unwrap_or(part));
        EntityData::default().with_entity_type(entity_type).with_entity_name(name.map(text))
    });
    let operations = values.iter().map(|&(key, value)| {
        let operation = OpData::default().with_key(text(key)).with_remove(value.is_none());
        operation.with_value(value.unwrap_or_default())
    });
    EntryData::default().with_entity(parts.collect()).with_ops(operations.collect())
}

pub fn alter_quotas(entries: impl IntoIterator<Item = EntryData>) -> AlterClientQuotasRequest {
    AlterClientQuotasRequest::default().with_entries(Vec::from_iter(entries))
}

impl Client {
    pub fn set_quota(&mut self, entity: &str, key: &str, value: Option<f64>) -> Result<()> {
        let request = alter_quotas([quota_entry(entity, &[(key, value)])]);
        check(self.call(1, &request)?.entries[0].error_code)
    }
}
