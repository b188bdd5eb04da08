//! What a shard's connections have asked and been told.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use super::Histogram;

#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct Requests {
    /// By API key.
    apis: Vec<ApiCounts>,
    /// By API key and error code.
    pub errors: BTreeMap<(i16, i16), u64>,
    pub connections_opened: u64,
    pub connections_closed: u64,
    /// Those of them that the broker closed for something that their client did.
    pub connections_refused: u64,
    pub failed_logins: u64,
}

#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub struct ApiCounts {
    pub durations: Histogram,
    pub received_bytes: u64,
    pub sent_bytes: u64,
}

impl Requests {
    /// The key must be that of an API that is served.
    #[inline]
    pub fn api(&mut self, key: i16) -> &mut ApiCounts {
        let place = key as usize;
        if place >= self.apis.len() {
            self.apis.resize(place + 1, ApiCounts::default());
        }
        &mut self.apis[place]
    }

    /// Those that have been used, with their keys.
    pub fn apis(&self) -> impl Iterator<Item = (i16, &ApiCounts)> {
        (0..=i16::MAX).zip(&self.apis).filter(|(_, counts)| counts.durations.count() > 0)
    }

    pub fn count(&self) -> u64 {
        self.apis.iter().map(|counts| counts.durations.count()).sum()
    }

    pub fn connections(&self) -> u64 {
        self.connections_opened.saturating_sub(self.connections_closed)
    }

    pub fn add(&mut self, other: &Self) {
        for (key, more) in other.apis() {
            let counts = self.api(key);
            counts.durations.add(&more.durations);
            counts.received_bytes += more.received_bytes;
            counts.sent_bytes += more.sent_bytes;
        }
        for (&error, more) in &other.errors {
            *self.errors.entry(error).or_default() += more;
        }
        self.connections_opened += other.connections_opened;
        self.connections_closed += other.connections_closed;
        self.connections_refused += other.connections_refused;
        self.failed_logins += other.failed_logins;
    }
}
