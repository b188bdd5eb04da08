//! TLS, SASL, ACLs, quotas and limits, through real clients and tools.

mod acls;
mod credentials;
mod deadlines;
mod limits;
mod quotas;
mod sasl;
mod tls;
