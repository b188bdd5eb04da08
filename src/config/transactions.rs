//! The settings of the transaction coordinator.

use super::layers::Layers;

#[derive(Clone, Copy, Debug)]
pub struct TransactionConfig {
    pub max_timeout_ms: i32,
    pub abort_interval_ms: u64,
    pub id_expiration_ms: i32,
    pub expiration_interval_ms: u64,
}

impl TransactionConfig {
    pub(super) fn read(layers: &Layers) -> Self {
        Self {
            max_timeout_ms: layers.get("transaction.max.timeout.ms"),
            abort_interval_ms: layers
                .get("transaction.abort.timed.out.transaction.cleanup.interval.ms"),
            id_expiration_ms: layers.get("transactional.id.expiration.ms"),
            expiration_interval_ms: layers
                .get("transaction.remove.expired.transaction.cleanup.interval.ms"),
        }
    }
}
