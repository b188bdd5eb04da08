//! The log of denials, which no client can flood, and in which none can drown another's.

use std::fmt::Arguments;

use crate::security::{LogRation, Requester};
use crate::types::limits::{
    MAX_LOGGED_DENIALS, MAX_LOGGED_DENIALS_PER_CLIENT, MAX_LOGGED_NAME_BYTES,
};

/// Of one thread.
pub struct Denials(LogRation<Requester>);

impl Default for Denials {
    fn default() -> Self {
        Self(LogRation::new("denials", MAX_LOGGED_DENIALS, MAX_LOGGED_DENIALS_PER_CLIENT))
    }
}

impl Denials {
    /// `what` says what was denied, and `name` is that of the resource.
    pub fn log(&self, requester: &Requester, what: Arguments, name: &str) {
        if self.0.admits(requester) {
            let (principal, name) = (cut(requester.principal.as_str()), cut(name));
            tracing::warn!("denied {principal:?} at {}: {what} {name:?}", requester.host);
        }
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_LOGGED_NAME_BYTES)]
}
