//! The log of denials, which no client can flood, and in which none can drown another's.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::time::{Duration, Instant};

use crate::runtime;
use crate::security::Requester;
use crate::types::limits::{
    DENIAL_LOG_PERIOD_MS, MAX_LOGGED_DENIALS, MAX_LOGGED_DENIALS_PER_CLIENT, MAX_LOGGED_NAME_BYTES,
};

/// Of one thread.
#[derive(Default)]
pub struct Denials(RefCell<Period>);

#[derive(Default)]
struct Period {
    end: Option<Instant>,
    lines: usize,
    lines_by_client: BTreeMap<Requester, usize>,
    unlogged: u64,
}

impl Denials {
    /// `what` says what was denied, and `name` is that of the resource.
    pub fn log(&self, requester: &Requester, what: Arguments, name: &str) {
        if self.0.borrow_mut().admits(requester, runtime::now()) {
            let (principal, name) = (cut(requester.principal.as_str()), cut(name));
            tracing::warn!("denied {principal:?} at {}: {what} {name:?}", requester.host);
        }
    }
}

impl Period {
    fn admits(&mut self, requester: &Requester, now: Instant) -> bool {
        if self.end.is_none_or(|end| now >= end) {
            if self.unlogged > 0 {
                tracing::warn!("{} earlier denials were not logged", self.unlogged);
            }
            let end = Some(now + Duration::from_millis(DENIAL_LOG_PERIOD_MS));
            *self = Self { end, ..Self::default() };
        }
        let theirs = self.lines_by_client.get(requester).copied().unwrap_or(0);
        if self.lines >= MAX_LOGGED_DENIALS || theirs >= MAX_LOGGED_DENIALS_PER_CLIENT {
            self.unlogged += 1;
            return false;
        }
        self.lines += 1;
        self.lines_by_client.insert(requester.clone(), theirs + 1);
        true
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_LOGGED_NAME_BYTES)]
}
