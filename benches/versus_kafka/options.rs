//! The command line.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::ArgPredicate::Equals;
use clap::{Parser, ValueEnum, value_parser};

use crate::broker::Product;
use crate::rows::Row;

const JDK_DIRECTORY: &str = "/usr/lib/jvm";

/// Runs Hotspool and Apache Kafka in turn on one core, and prints how they compare.
#[derive(Parser)]
pub struct Options {
    /// What to measure [default: the rows of the main table, start, crash and idle]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,

    /// Which brokers to run
    #[arg(long, value_delimiter = ',', default_value = "hotspool,kafka")]
    #[arg(default_value_if("quick", Equals("true".into()), "hotspool"))]
    pub brokers: Vec<Product>,

    /// A pass of about a minute, for tuning: Hotspool alone, one short run of each generated load of the main table
    #[arg(long)]
    quick: bool,

    /// How many runs of a row to take the median of
    #[arg(long, default_value = "3", value_parser = value_parser!(u32).range(1..))]
    #[arg(default_value_if("quick", Equals("true".into()), "1"))]
    pub runs: u32,

    /// How long a run at full speed lasts, unless it reaches its bound in bytes first
    #[arg(long, default_value = "3", value_parser = seconds)]
    #[arg(default_value_if("quick", Equals("true".into()), "2"))]
    pub seconds: Duration,

    /// How long a run at a fixed rate lasts; the default takes in a checkpoint
    #[arg(long, default_value = "30", value_name = "SECONDS", value_parser = seconds)]
    #[arg(default_value_if("quick", Equals("true".into()), "2"))]
    pub paced_seconds: Duration,

    /// The most load that a row gets for its figure to become flat; three brokers get twelve times as much
    #[arg(long, default_value = "20", value_name = "SECONDS", value_parser = seconds)]
    #[arg(default_value_if("quick", Equals("true".into()), "1"))]
    pub warm_up: Duration,

    /// The load that Kafka gets before its first row; three brokers get twelve times as much
    #[arg(long, default_value = "30", value_name = "SECONDS", value_parser = seconds)]
    pub jvm_warm_up: Duration,

    /// How long the load of the steady row lasts
    #[arg(long, default_value = "600", value_name = "SECONDS", value_parser = seconds)]
    pub steady: Duration,

    /// Multiplies every amount of data, and the number of idle partitions
    #[arg(long, default_value = "1")]
    scale: f64,

    /// Where to write a chart of the ratios to Kafka, as SVG
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,

    /// The Hotspool binary
    #[arg(long, default_value = env!("CARGO_BIN_EXE_hotspool"), hide_default_value = true)]
    pub hotspool: PathBuf,

    /// A setting for Hotspool
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = setting)]
    pub overrides: Vec<(String, String)>,

    /// The JDK for Kafka [default: the newest in /usr/lib/jvm]
    #[arg(long)]
    java_home: Option<PathBuf>,

    /// `cargo bench` passes this.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

impl Options {
    pub fn rows(&self) -> Vec<Row> {
        let chosen = |row: &Row| match self.rows.is_empty() {
            true if self.quick && (row.has_own_broker() || row.uses_java_client()) => false,
            true => row.is_standard(),
            false => self.rows.contains(row),
        };
        Row::value_variants().iter().copied().filter(chosen).collect()
    }

    pub fn scaled(&self, amount: u64) -> u64 {
        ((amount as f64 * self.scale) as u64).max(1)
    }

    pub fn java_home(&self) -> Result<PathBuf> {
        let feature_version = |home: &PathBuf| {
            let release = fs::read_to_string(home.join("release")).ok()?;
            let (_, version) = release.split_once("JAVA_VERSION=\"")?;
            version.split(['.', '-', '"']).next()?.parse::<u32>().ok()
        };
        let newest = || {
            let homes = fs::read_dir(JDK_DIRECTORY).ok()?.flatten().map(|entry| entry.path());
            Some(homes.filter_map(|home| Some((feature_version(&home)?, home))).max()?.1)
        };
        (self.java_home.clone().or_else(newest))
            .with_context(|| format!("{JDK_DIRECTORY} holds no JDK; name one with --java-home"))
    }
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn setting(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}
