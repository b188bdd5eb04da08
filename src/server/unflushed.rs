//! The mark of a run with `hotspool.fsync=false`. A start that finds it may have lost records that
//! it had acknowledged, and the controller must know.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::config::BrokerConfig;
use crate::runtime::fs::{self, File, Mode};

fn path(config: &BrokerConfig) -> PathBuf {
    config.metadata_log_dir.join("hotspool.unflushed")
}

pub async fn is_marked(config: &BrokerConfig) -> Result<bool> {
    match File::open(&path(config), Mode::Read).await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        opened => opened.map(|_| true).with_context(|| format!("cannot open {:?}", path(config))),
    }
}

pub async fn set_mark(config: &BrokerConfig, wanted: bool) -> Result<()> {
    if is_marked(config).await? == wanted {
        return Ok(());
    }
    let path = path(config);
    let changing = async {
        match wanted {
            true => File::open(&path, Mode::Write).await?.flush().await?,
            false => fs::remove_file(&path).await?,
        }
        fs::sync_dir(&config.metadata_log_dir).await
    };
    changing.await.with_context(|| format!("cannot write {path:?}"))
}
