//! Client connections: reading requests within a memory budget, and sending replies in order.

mod accept;
mod admission;
mod client;
mod connection;
mod connector;
mod frames;
mod reply;
mod stream;
mod tunnel;

pub use self::accept::accept;
pub use self::admission::{Admission, Permit};
pub use self::client::Client;
pub use self::connection::{Closing, Connections, LaterReply, Service};
pub use self::connector::{Connector, Transport};
pub use self::reply::{Replies, Reply};
pub use self::stream::Stream;
