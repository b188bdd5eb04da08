//! Who is at the other end of a connection, and what they may do.

pub mod acl;
pub mod credentials;
mod java_options;
mod log_ration;
mod principal;
pub mod sasl;
pub mod tls;
pub mod tokens;

pub use self::log_ration::LogRation;
pub use self::principal::{Principal, Requester, Session};
