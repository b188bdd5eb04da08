//! What tools are told of transactions.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Entry, State, Transaction, Transactions};
use crate::types::ProducerId;

/// An empty set lets all through.
pub struct Filter {
    pub states: BTreeSet<String>,
    pub producer_ids: BTreeSet<ProducerId>,
    pub older_than_ms: Option<i64>,
}

pub struct Listing {
    pub id: Arc<str>,
    pub producer_id: ProducerId,
    pub state: State,
}

impl Entry {
    fn completed(&self) -> Option<Transaction> {
        self.is_marked.then(|| self.transaction.completed())
    }
}

impl Transactions {
    pub fn describe(&self, id: &str) -> Option<Transaction> {
        let entry = self.entries.get(id)?;
        Some(entry.completed().unwrap_or_else(|| entry.transaction.clone()))
    }

    pub fn list(&self, filter: &Filter, wall_clock_ms: i64) -> Vec<Listing> {
        let Filter { states, producer_ids, older_than_ms } = filter;
        let listings = self.entries.iter().filter_map(|(id, entry)| {
            let completed = entry.completed();
            let &Transaction { producer, state, started_ms, .. } =
                completed.as_ref().unwrap_or(&entry.transaction);
            let passes = (states.is_empty() || states.contains(state.name()))
                && (producer_ids.is_empty() || producer_ids.contains(&producer.id))
                && older_than_ms.is_none_or(|age_ms| wall_clock_ms - started_ms > age_ms);
            passes.then(|| Listing { id: id.clone(), producer_id: producer.id, state })
        });
        listings.collect()
    }
}
