//! The package, tuning, metrics, the console, the command line and balancing.
