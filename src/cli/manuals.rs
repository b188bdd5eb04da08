//! `hotspool manuals`, for those who build a package.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Arguments;

#[derive(Args)]
pub struct Manuals {
    /// Gets man/*.1, and completions/ for bash, zsh and fish.
    directory: PathBuf,
}

impl Manuals {
    pub fn run(self) -> Result<()> {
        self.write().with_context(|| format!("cannot write to {:?}", self.directory))
    }

    fn write(&self) -> std::io::Result<()> {
        let [pages, completions] = ["man", "completions"].map(|name| self.directory.join(name));
        std::fs::create_dir_all(&pages)?;
        std::fs::create_dir_all(&completions)?;
        clap_mangen::generate_to(Arguments::command(), &pages)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut Arguments::command(), "hotspool", &completions)?;
        }
        Ok(())
    }
}
