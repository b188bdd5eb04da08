//! Counting and timing a shard's requests.

use std::cell::RefCell;
use std::time::Instant;

use kafka_protocol::messages::ApiKey;

use super::Closing;
use crate::metrics::Requests;
use crate::protocol::Request;
use crate::runtime;

#[derive(Default)]
pub struct Meter(RefCell<Requests>);

/// A request that is being served. Its times are those of the shard's rounds, which cost nothing
/// to read, and which count the wait behind the other tasks of a round too.
pub(super) struct Lap {
    api: ApiKey,
    received_bytes: u32,
    began: Instant,
}

impl Lap {
    #[inline]
    pub fn begin(request: &Request) -> Self {
        let received_bytes = request.body.len() as u32;
        Self { api: request.api, received_bytes, began: runtime::round_start() }
    }
}

impl Meter {
    pub fn read(&self) -> Requests {
        self.0.borrow().clone()
    }

    pub fn note_error(&self, api: ApiKey, code: i16) {
        *self.0.borrow_mut().errors.entry((api as i16, code)).or_default() += 1;
    }

    #[inline]
    pub(super) fn finish(&self, lap: Lap, sent_bytes: usize) {
        let mut requests = self.0.borrow_mut();
        let counts = requests.api(lap.api as i16);
        counts.durations.record(runtime::round_start() - lap.began);
        counts.received_bytes += u64::from(lap.received_bytes);
        counts.sent_bytes += sent_bytes as u64;
    }

    pub(super) fn note_opened(&self) {
        self.0.borrow_mut().connections_opened += 1;
    }

    pub fn note_if_login_failed(&self, closing: &Closing) {
        self.0.borrow_mut().failed_logins += u64::from(matches!(closing, Closing::LoginFailed(_)));
    }

    pub(super) fn note_closed(&self, closing: &Closing) {
        self.note_if_login_failed(closing);
        let mut requests = self.0.borrow_mut();
        requests.connections_closed += 1;
        requests.connections_refused += u64::from(!closing.is_ordinary());
    }
}
