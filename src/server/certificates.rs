//! When the key stores and trust stores are read.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::pending;

use crate::config::BrokerConfig;
use crate::runtime::{self, first};
use crate::security::tls::Keyring;
use crate::shard::Shard;
use crate::storage::directory::Directories;

/// Loads what the node needs to reach the quorum. The other listeners of a node that has run before
/// wait for the metadata: dynamic settings may have replaced stores that are gone by now.
pub async fn load_early(
    config: &BrokerConfig,
    keyring: &Keyring,
    directories: &Directories,
) -> Result<()> {
    let is_for_quorum = |name: &str| config.quorum.channel.iter().any(|it| it.listener == name);
    keyring.load(config, |name| directories.cluster_id.is_none() || is_for_quorum(name)).await
}

/// Reads the stores again when the settings change, and at intervals.
pub fn keep_fresh(shard: Rc<Shard>) {
    if shard.transport().keyring.is_empty() {
        return;
    }
    runtime::spawn(async move {
        loop {
            let config = shard.config();
            shard.transport().keyring.refresh(|| shard.config()).await;
            let change = async {
                while Arc::ptr_eq(&config, &shard.config()) {
                    shard.next_update().await;
                }
            };
            let interval = async {
                match config.ssl_reload_interval {
                    Duration::ZERO => pending().await,
                    interval => runtime::sleep(interval).await,
                }
            };
            first(change, interval).await;
        }
    });
}
