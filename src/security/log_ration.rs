//! A bound on the lines that clients cause in the log, within which none can drown another's.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::runtime;
use crate::types::limits::LOG_PERIOD_MS;

/// Of one thread.
pub struct LogRation<Client> {
    /// What the lines are about, in the plural.
    events: &'static str,
    most_lines: usize,
    most_lines_per_client: usize,
    period: RefCell<Option<Period<Client>>>,
}

struct Period<Client> {
    end: Instant,
    lines: usize,
    lines_by_client: BTreeMap<Client, usize>,
    unlogged: u64,
}

impl<Client: Ord + Clone> LogRation<Client> {
    pub fn new(events: &'static str, most_lines: usize, most_lines_per_client: usize) -> Self {
        Self { events, most_lines, most_lines_per_client, period: RefCell::default() }
    }

    /// Whether one more line about this client may be logged.
    pub fn admits(&self, client: &Client) -> bool {
        let (now, mut period) = (runtime::now(), self.period.borrow_mut());
        if let Some(Period { unlogged: unlogged @ 1.., .. }) = period.take_if(|it| now >= it.end) {
            tracing::warn!("{unlogged} earlier {} were not logged", self.events);
        }
        let period = period.get_or_insert_with(|| Period {
            end: now + Duration::from_millis(LOG_PERIOD_MS),
            lines: 0,
            lines_by_client: BTreeMap::new(),
            unlogged: 0,
        });
        let theirs = period.lines_by_client.get(client).copied().unwrap_or(0);
        if period.lines >= self.most_lines || theirs >= self.most_lines_per_client {
            period.unlogged += 1;
            return false;
        }
        period.lines += 1;
        period.lines_by_client.insert(client.clone(), theirs + 1);
        true
    }
}
