//! Plain counters and histograms. Each belongs to one shard, so counting takes no lock and no
//! atomic; whoever wants them asks the shard for a [reading](ShardReading).

mod histogram;
mod reading;
mod requests;
mod traffic;

pub use self::histogram::Histogram;
pub use self::reading::{
    DiskReading, GroupReading, Load, MemberReading, OffsetReading, ReplicaReading, ShardReading,
    Standing, TransactionsReading, shortened,
};
pub use self::requests::{ApiCounts, Requests};
pub use self::traffic::Traffic;
