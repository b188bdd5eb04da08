//! TLS, SASL, ACLs, quotas and limits, through real clients and tools.

mod quotas;
mod sasl;
