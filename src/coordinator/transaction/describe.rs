//! What tools are told of transactions.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use super::{Entry, State, Transaction, Transactions};
use crate::metrics::TransactionsReading;
use crate::types::ProducerId;

const READ_AT_ONCE: usize = 2048;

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

    /// Adds the next few ids to `reading`. Returns the last of them, if more may follow.
    pub fn read_some(
        &self,
        after: Option<Arc<str>>,
        wall_clock_ms: i64,
        reading: &mut TransactionsReading,
    ) -> Option<Arc<str>> {
        let start = after.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        for (count, (id, entry)) in
            (1..).zip(self.entries.range::<str, _>((start, Bound::Unbounded)))
        {
            let Transaction { state, started_ms, .. } = entry.transaction;
            if matches!(state, State::Ongoing | State::Prepared { .. }) && !entry.is_marked {
                reading.open += 1;
                // One that is aborted before it has any partition never had a start.
                let age_ms = if started_ms < 0 { 0 } else { (wall_clock_ms - started_ms).max(0) };
                reading.oldest_age_ms = reading.oldest_age_ms.max(age_ms as u64);
            }
            if count == READ_AT_ONCE {
                return Some(id.clone());
            }
        }
        None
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
