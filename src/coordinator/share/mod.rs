//! The share coordinator: what share groups have done with the records of each partition.
//!
//! The leader of a data partition reads its share-partition's state once and then writes what
//! changes. Writes commute, so one that is repeated or late does no harm. The leader's epoch fences
//! former leaders, and the state epoch those who have not heard of a reset. A state's epoch never
//! repeats. Its making, resetting and deletion are fenced by their warrants.
//!
//! `calls` and `resets` do what takes time. The other files are pure.

mod batches;
mod calls;
mod key;
mod notice;
mod operations;
mod record;
mod resets;
mod states;
#[cfg(test)]
mod tests;
mod warrant;
mod wire;

use std::any::Any;

pub use self::batches::{DeliveryState, StateBatch};
pub use self::calls::{delete, initialize, is_retriable, read, serve, summarize, write};
pub use self::key::SharePartitionKey;
pub use self::notice::{LossNotice, ResetNotice};
pub use self::operations::{
    Beginning, Delete, Initialize, Origin, Overlap, Read, ShareState, Summarize, Summary, Write,
};
pub use self::resets::{ResetListener, hear_resets};
pub use self::states::ShareStates;
pub use self::warrant::Warrant;
pub use self::wire::Wire;

use self::calls::Call;
use super::Driver;
use super::peers::Peers;

/// What the coordinator keeps on each shard.
pub fn attachments(listener: ResetListener) -> [Box<dyn Any>; 9] {
    [
        Box::new(Driver::<ShareStates>::default()),
        Box::new(Peers::<Call<Write>>::default()),
        Box::new(Peers::<Call<Read>>::default()),
        Box::new(Peers::<Call<Summarize>>::default()),
        Box::new(Peers::<Call<Initialize>>::default()),
        Box::new(Peers::<Call<Delete>>::default()),
        Box::new(Peers::<ResetNotice>::default()),
        Box::new(Peers::<LossNotice>::default()),
        Box::new(listener),
    ]
}
