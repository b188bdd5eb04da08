//! Logging in by SASL.

mod parsers;
