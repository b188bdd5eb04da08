//! The Debian package, in containers that boot systemd.

mod container;
mod lifetime;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use harness::output_of;

/// Packs the program under test.
fn build_package(revision: u32, directory: &Path) -> Result<PathBuf> {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/systemd/build-deb"));
    command.args(["--binary", env!("CARGO_BIN_EXE_hotspool"), "--uncompressed", "--revision"]);
    command.arg(revision.to_string()).arg("--output").arg(directory);
    Ok(output_of(&mut command)?.trim().into())
}
