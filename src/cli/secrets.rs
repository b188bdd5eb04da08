//! Keeping the secrets among a broker's settings from the machine's other users.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use crate::config::is_secret;

const READABLE_BY_OTHERS: u32 = 0o004;

/// Of `/proc/self/stat`, counted from the one after the command's name.
const ARGUMENTS_START_COLUMN: usize = 45;

fn secrets(settings: &[(String, String)]) -> impl Iterator<Item = &(String, String)> {
    let is_reference = |value: &str| value.starts_with("${") && value.trim_end().ends_with('}');
    settings
        .iter()
        .filter(move |(name, value)| is_secret(name) && !value.is_empty() && !is_reference(value))
}

pub fn check_file(path: &Path, settings: &[(String, String)]) -> io::Result<()> {
    if let Some((name, _)) = secrets(settings).next()
        && fs::metadata(path)?.permissions().mode() & READABLE_BY_OTHERS != 0
    {
        tracing::warn!(
            "{path:?} holds the secret {name:?}, and every user may read it: run chmod o-r"
        );
    }
    Ok(())
}

/// Any user can list a process's arguments.
pub fn hide_overrides(overrides: &[(String, String)]) {
    let Some((name, _)) = secrets(overrides).next() else { return };
    let exposure = match blank_arguments() {
        Ok(()) => "until now".to_owned(),
        Err(error) => format!("and still can, since it could not be erased ({error})"),
    };
    tracing::warn!(
        "the secret {name:?} was given with --override, where every user could see it {exposure}; \
         put it in a file of settings"
    );
}

/// Overwrites the values in the memory that the kernel shows as the command line.
fn blank_arguments() -> io::Result<()> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let mut columns = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let start = columns.nth(ARGUMENTS_START_COLUMN).and_then(|it| it.parse::<u64>().ok());
    let mut end = start.ok_or(io::ErrorKind::InvalidData)?;
    let memory = File::options().write(true).open("/proc/self/mem")?;
    for argument in fs::read("/proc/self/cmdline")?.split(|&byte| byte == 0) {
        end += argument.len() as u64;
        let text = str::from_utf8(argument).unwrap_or_default();
        if let Some((name, value)) = text.trim_start_matches("--override=").split_once('=')
            && is_secret(name.trim())
        {
            memory.write_all_at("*".repeat(value.len()).as_bytes(), end - value.len() as u64)?;
        }
        end += 1;
    }
    Ok(())
}
