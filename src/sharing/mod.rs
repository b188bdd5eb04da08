//! Handing out a partition's records to the members of a share group.
//!
//! The leader of a partition keeps a `Queue` for each group that reads it, on the shard that owns the
//! partition. Its `SharePartition` says who holds which records.
//!
//! - Memory runs ahead of the share coordinator, and no client hears of a change before that is
//!   committed. This holds for acquisitions too, so a delivery counts even if the broker dies of it.
//! - A queue that loses the lead, changes shards or is fenced is dropped, and its locks with it.
//! - A member that finds nothing waits in the queue's `Line`, and is woken when it is its turn.

mod dead_letters;
mod group_config;
mod line;
mod partition;
mod queue;
mod queues;
mod session;
mod sessions;
mod tour;
mod upkeep;

use std::any::Any;
use std::sync::Arc;

pub use self::partition::{Acknowledgement, Appetite, Verdict};
pub use self::queues::drop_queue;
pub use self::session::{Session, Wanted};
pub use self::sessions::{OpenedSessions, ShareSessions};
pub use self::tour::{Caller, Errand, Fetched, Report, Stop, tour};

use crate::coordinator::peers::Peers;

/// What share groups keep on each shard. The sessions are the whole broker's.
pub fn attachments(sessions: Arc<ShareSessions>) -> [Box<dyn Any>; 3] {
    [
        Box::new(sessions),
        Box::new(queues::Queues::default()),
        Box::new(Peers::<dead_letters::Mailing>::default()),
    ]
}
