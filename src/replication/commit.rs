//! The wait of an appended batch for the disk and the followers.

use std::rc::Rc;
use std::time::Instant;

use kafka_protocol::ResponseError;

use super::{Acks, Replica};
use crate::runtime;
use crate::storage::Appended;
use crate::types::Offset;

pub struct Commit {
    replica: Rc<Replica>,
    end_offset: Offset,
    tenure: u32,
}

impl Commit {
    /// Nothing may be awaited between the append and this.
    #[inline]
    pub fn new(replica: Rc<Replica>, appended: Appended) -> Self {
        Self { tenure: replica.tenure(), replica, end_offset: appended.end_offset }
    }

    /// Cheaper than a wait that ends at once.
    #[inline]
    pub fn is_done(&self, acks: Acks) -> bool {
        self.replica.is_committed(self.end_offset, acks, self.tenure) == Ok(true)
    }

    #[inline]
    pub async fn wait(&self, acks: Acks, deadline: Option<Instant>) -> Result<(), ResponseError> {
        let is_committed = || self.replica.is_committed(self.end_offset, acks, self.tenure);
        let committed = self.replica.log.wait_until(is_committed);
        match deadline {
            Some(deadline) => runtime::timeout_at(deadline, committed)
                .await
                .unwrap_or(Err(ResponseError::RequestTimedOut)),
            None => committed.await,
        }
    }
}
