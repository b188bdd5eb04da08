//! The producer ids that a broker has reserved and not given out.
//!
//! It reserves ahead, so that new producers can start while the quorum is down.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use kafka_protocol::ResponseError;

use super::producer_ids::BLOCK_IDS;
use crate::protocol::ApiError;
use crate::quorum::CALL_TIMEOUT;
use crate::runtime;
use crate::types::ProducerId;

#[derive(Default)]
pub struct ProducerIdStock {
    blocks: Mutex<VecDeque<Range<i64>>>,
    reserving: futures::lock::Mutex<()>,
}

impl ProducerIdStock {
    fn blocks(&self) -> MutexGuard<'_, VecDeque<Range<i64>>> {
        self.blocks.lock().expect("nothing panics under this lock")
    }

    fn is_low(&self) -> bool {
        self.blocks().iter().map(|block| block.end - block.start).sum::<i64>() < BLOCK_IDS / 2
    }

    fn next(&self) -> Option<ProducerId> {
        let mut blocks = self.blocks();
        blocks.pop_front_if(|block| block.is_empty());
        blocks.front_mut()?.next().map(ProducerId)
    }

    /// Does nothing if there are plenty.
    pub async fn top_up(
        &self,
        reserve: impl AsyncFn() -> Result<Range<i64>, ApiError>,
    ) -> Result<(), ApiError> {
        let _one_at_a_time = self.reserving.lock().await;
        if self.is_low() {
            let block = reserve().await?;
            self.blocks().push_back(block);
        }
        Ok(())
    }

    /// Callers that queue for an absent controller give up together, not one after another.
    pub async fn take(
        &self,
        reserve: impl AsyncFn() -> Result<Range<i64>, ApiError>,
    ) -> Result<ProducerId, ApiError> {
        let taking = async {
            loop {
                match self.next() {
                    Some(id) => return Ok(id),
                    None => self.top_up(&reserve).await?,
                }
            }
        };
        let taken = runtime::timeout(CALL_TIMEOUT, taking).await;
        taken.unwrap_or_else(|| Err(ResponseError::RequestTimedOut.into()))
    }
}
