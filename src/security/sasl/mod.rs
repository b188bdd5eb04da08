//! SASL's mechanisms.

pub mod jaas;
pub mod scram;
