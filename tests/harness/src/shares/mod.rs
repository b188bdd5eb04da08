//! Share groups: their requests, real consumers, and the checks of what those were given.

mod history;
mod requests;
mod workers;

pub use history::{Breach, Delivery, Moment, ShareHistory, Verdict};
pub use requests::{Answer, Progress, ShareMember, describe_share_offsets, progress_in};
pub use workers::Workers;

/// For a broker on which members soon have their partitions, and locks may be short.
pub const BRISK: [(&str, &str); 5] = [
    ("group.share.assignment.interval.ms", "0"),
    ("group.share.heartbeat.interval.ms", "300"),
    ("group.share.min.heartbeat.interval.ms", "300"),
    ("group.share.min.record.lock.duration.ms", "1000"),
    ("share.coordinator.state.topic.num.partitions", "1"),
];

/// For a group that is to get the records from before it began too.
pub const FROM_THE_START: (&str, &str) = ("share.auto.offset.reset", "earliest");
