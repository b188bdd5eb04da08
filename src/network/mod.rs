//! Client connections: reading requests within a memory budget, and sending replies in order.

mod accept;
mod admission;
mod client;
mod connection;
mod frames;
mod reply;

pub use self::accept::accept;
pub use self::admission::{Admission, Permit};
pub use self::client::Client;
pub use self::connection::{Closing, Connections, LaterReply, Service};
pub use self::reply::{Replies, Reply};
