//! Runs a scenario against each broker and finds where the replies differ.

mod consumers;
mod difference;
mod groups;
mod logins;
mod mapping;
mod nodes;
mod reply;
mod scenario;
mod secured;
mod session;
mod share_groups;
mod shortcuts;
mod streams;
mod takers;
mod transactions;

pub use consumers::{Consumer, describe_consumer_groups};
pub use groups::GROUP_ON_EACH_PARTITION;
pub use logins::SIGNER;
pub use nodes::Nodes;
pub use scenario::{Scenario, advertised_by_hotspool};
pub use secured::PASSWORD;
pub use secured::Right;
pub use session::{Compared, Session};
pub use share_groups::Queue;
pub use shortcuts::{INTERNAL_PARTITIONS, NO_SUCH_TOPIC_ID, api_versions, noise};
pub use takers::{BRIEF_WAIT_MS, Taker, acquired};
