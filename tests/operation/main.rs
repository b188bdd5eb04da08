//! The package, tuning, metrics, the console, the command line and balancing.

mod cli;
mod monitoring;
mod package;
mod supervision;
mod tune;
