//! Client connections: reading requests within a memory budget, and sending replies in order.

mod accept;
mod admission;
mod client;
mod closing;
mod closing_log;
mod connection;
mod connector;
mod frames;
mod logging_in;
mod login_frames;
mod meter;
mod reply;
mod service;
mod stream;
mod tunnel;
mod turnstile;

pub use self::accept::accept;
pub use self::admission::{Admission, Permit};
pub use self::client::Client;
pub use self::closing::Closing;
pub use self::closing_log::ClosingLog;
pub use self::connection::Connections;
pub use self::connector::{Connector, Transport};
pub use self::logging_in::Presented;
pub use self::meter::Meter;
pub use self::reply::{Replies, Reply};
pub use self::service::{LaterReply, Service};
pub use self::stream::Stream;
pub use self::turnstile::{Admitted, Turnstile, Versions};
