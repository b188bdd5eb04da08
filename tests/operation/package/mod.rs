//! The Debian package, in containers that boot systemd.

mod container;
mod guide;
mod lifetime;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use harness::output_of;
use hotspool::config::{BrokerConfig, parse_properties};

/// Packs the program under test.
fn build_package(revision: u32, directory: &Path) -> Result<PathBuf> {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/systemd/build-deb"));
    command.args(["--binary", env!("CARGO_BIN_EXE_hotspool"), "--uncompressed", "--revision"]);
    command.arg(revision.to_string()).arg("--output").arg(directory);
    Ok(output_of(&mut command)?.trim().into())
}

#[test]
fn the_example_settings_take_effect_once_their_comment_marks_are_removed() -> Result<()> {
    let example = include_str!("../../../systemd/server.properties");
    let is_setting = |line: &&str| line.starts_with(|first: char| first.is_ascii_lowercase());
    let lines = example.lines().map(|line| line.trim_start_matches('#')).filter(is_setting);
    let settings = parse_properties(lines.collect::<Vec<_>>().join("\n").as_bytes())?;
    let (config, warnings) = BrokerConfig::from_settings(settings)?;
    assert_eq!((config.configured_voters, warnings), (3, vec![]));
    Ok(())
}
