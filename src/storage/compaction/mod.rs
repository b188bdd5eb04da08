//! Keeping only the latest record of each key.
//!
//! A pass first maps the keys of the log's dirty part to their latest offsets, until the map is
//! full. It then goes through the segments from the oldest to the end of what it mapped, and
//! replaces them run by run. Each replacement stands by itself, so a pass may end anywhere. Going
//! from old to new is what removes a value before its tombstone, and records before their marker.

mod aborted;
mod key_map;
mod mapping;
mod pass;
mod plan;
mod rewrite;
mod sieve;
mod turn;

use std::io;
use std::rc::Rc;

use kafka_protocol::ResponseError;

pub use self::pass::Tally;
pub use self::plan::Plan;

use self::key_map::KeyMap;
use self::pass::Pass;
use self::turn::Turn;
use super::Log;
use crate::config::TopicConfig;
use crate::record::{Expander, Rebuilder, UnreadableBatch};
use crate::types::Offset;

/// What a pass needs to know of the broker round the log.
pub(crate) trait Supervisor {
    /// No tombstone or marker is removed from here on.
    fn offset_on_every_replica(&self) -> Offset;

    /// Is told of the bytes read and written. It may hold the pass up, or end it.
    async fn charge(&self, bytes: u64) -> Result<(), PassError>;
}

#[derive(Debug, thiserror::Error)]
pub enum PassError {
    #[error("the log or its settings changed")]
    Interrupted,
    /// The cause has been logged.
    #[error("its segments cannot be read or replaced")]
    Storage,
    #[error(transparent)]
    Unreadable(#[from] UnreadableBatch),
    #[error("there is no memory for the keys: {0}")]
    Memory(#[from] io::Error),
}

impl From<ResponseError> for PassError {
    fn from(error: ResponseError) -> Self {
        match error {
            ResponseError::KafkaStorageError | ResponseError::CorruptMessage => Self::Storage,
            _ => Self::Interrupted,
        }
    }
}

/// The memory of a pass, which the next can use again.
pub struct Compactor {
    map: KeyMap,
    expander: Expander,
    rebuilder: Rebuilder,
}

impl Compactor {
    pub fn new(key_map_bytes: usize) -> io::Result<Self> {
        let (expander, rebuilder) = Default::default();
        Ok(Self { map: KeyMap::new(key_map_bytes)?, expander, rebuilder })
    }

    /// Dropping a full map would hold up requests.
    pub async fn release(mut self) {
        let mut turn = Turn::begin(None);
        for () in self.map.release() {
            turn.yield_if_over().await;
        }
    }

    /// The caller lets this future run to its end.
    pub(crate) async fn clean(
        &mut self,
        log: &Rc<Log>,
        plan: &Plan,
        config: &TopicConfig,
        supervisor: &impl Supervisor,
    ) -> Result<Tally, PassError> {
        let mut pass = Pass::new(log, config, supervisor);
        let mapped_end = self.map_keys(&mut pass, plan).await?;
        self.rewrite(&mut pass, plan, mapped_end).await?;
        let (keys, filled_map) = (self.map.key_count(), mapped_end < plan.dirty_offsets().end);
        Ok(Tally { keys, filled_map, end_offset: mapped_end, ..pass.tally })
    }
}
