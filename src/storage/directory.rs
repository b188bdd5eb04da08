//! Claiming the data directories: telling ours from others, locking them and formatting new ones.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use uuid::Uuid;

use super::Placements;
use super::identity::{IDENTITY_FILE, Identity, Unreadable};
use super::journal::JOURNAL_FOLDER;
use super::recovery::{self, Survey};
use crate::config::BrokerConfig;
use crate::runtime;
use crate::runtime::fs::{self, File, Lock, Mode};
use crate::types::{parse_uuid, uuid_text};

/// Made first, so that it also marks a directory whose formatting was cut short.
pub(super) const LOCK_FILE: &str = "hotspool.lock";
/// Where `kafka-metadata-quorum add-controller` looks up a controller's directory id.
const TOOLS_FILE: &str = "meta.properties";

/// The kernel holds a killed broker's lock until its last writes have landed.
pub const LOCK_PATIENCE: Duration = Duration::from_secs(3);
pub const LOCK_RETRY: Duration = Duration::from_millis(5);

/// The data directories, held by this process.
pub struct Directories {
    /// `None` until the node has joined a cluster.
    pub cluster_id: Option<String>,
    pub metadata_directory_id: Uuid,
    /// Drawn when the metadata directory is formatted, so that a wiped voter never votes twice.
    pub raft_id: u64,
    pub locks: Vec<Lock>,
    pub placements: Arc<Placements>,
    /// Whether a log directory is being given up in this start.
    pub abandons: bool,
    /// Why log directories cannot be used. Nothing in them is touched.
    faults: BTreeMap<PathBuf, anyhow::Error>,
}

impl Directories {
    /// Changes nothing in any directory unless all of them are ours or empty.
    pub async fn claim(config: &BrokerConfig) -> anyhow::Result<Self> {
        let (metadata, abandoned) = (&config.metadata_log_dir, &config.abandoned_log_dirs);
        let mut paths = vec![metadata];
        paths.extend(config.log_dirs.iter().filter(|&path| path != metadata));
        let (mut found, mut faults) = (BTreeMap::new(), BTreeMap::new());
        let mut excuse = |path: &PathBuf, error: anyhow::Error| {
            if path == metadata || !(error.is::<std::io::Error>() || error.is::<Unreadable>()) {
                return Err(error);
            }
            faults.insert(path.clone(), error);
            Ok(())
        };
        let (mut readable, mut locks) = (Vec::new(), Vec::new());
        for &path in &paths {
            match check_is_ours_or_empty(path).await {
                Ok(()) => readable.push(path),
                Err(error) => excuse(path, error)?,
            }
        }
        for path in readable {
            // An empty mount point is left empty, since its disk may only be missing.
            let opening = async {
                if path == metadata || Identity::read(path).await?.is_some() {
                    locks.push(lock(path).await?);
                }
                Identity::read(path).await
            };
            match opening.await {
                Ok(identity) => found.extend(identity.map(|identity| (path.clone(), identity))),
                Err(error) => excuse(path, error)?,
            }
        }
        let model = check_belong_together(config, &found)?;
        let missing = call_roll(config, &model.log_directories, &found, &mut faults)?;

        let is_new = |path: &&PathBuf| {
            *path != metadata && !faults.contains_key(*path) && !found.contains_key(*path)
        };
        for path in paths.iter().copied().filter(is_new) {
            locks.push(lock(path).await?);
        }
        Lock::hold_while_this_shard_writes(&locks)?;

        // A directory is listed only once it has been formatted itself.
        let (mut listed, mut identities) = (model.log_directories.clone(), Vec::new());
        for &path in paths.iter().filter(|&&path| !faults.contains_key(path)) {
            let old = found.remove(path);

            let identity = old.clone().unwrap_or_else(|| {
                let directory_id =
                    if path == metadata { model.metadata_directory.clone() } else { new_id() };
                Identity { directory_id, ..model.clone() }
            });
            if config.log_dirs.contains(path) && !listed.contains(&identity.directory_id) {
                format_journal(path).await?;
                listed.push(identity.directory_id.clone());
            }
            if old.is_none() {
                identity.write(path).await?;
            }
            identities.push((path, identity));
        }
        for (path, identity) in &identities {
            let is_stale = match *path == metadata {
                true => identity.log_directories != listed,
                false => !identity.log_directories.contains(&identity.directory_id),
            };
            if is_stale {
                Identity { log_directories: listed.clone(), ..identity.clone() }
                    .write(path)
                    .await?;
            }
        }
        let present = config.log_dirs.iter().map(|path| {
            identities.iter().find(|it| it.0 == path).map(|(_, it)| it.directory_id.as_str().into())
        });
        Ok(Self {
            cluster_id: Some(model.cluster_id).filter(|id| !id.is_empty()),
            metadata_directory_id: parse_uuid(&model.metadata_directory)?,
            raft_id: model.raft_id,
            locks,
            placements: Arc::new(Placements::load(metadata, present.collect(), missing).await?),
            abandons: listed.iter().any(|id| abandoned.contains(id)),
            faults,
        })
    }

    pub async fn survey(&self, path: &Path, shards: usize) -> anyhow::Result<Survey> {
        if let Some(fault) = self.faults.get(path) {
            return Ok(Survey::of_failed(path, shards, format!("{fault:#}")));
        }
        match Survey::take(path, shards).await {
            Err(error) if !error.is_shortage() => {
                Ok(Survey::of_failed(path, shards, error.to_string()))
            }
            survey => Ok(survey?),
        }
    }

    /// Makes it final, once the controller and the placements have taken note of the loss.
    pub async fn strike_off_abandoned(&self, config: &BrokerConfig) -> anyhow::Result<()> {
        if !self.abandons {
            return Ok(());
        }
        let mut identity = Identity::read_known(&config.metadata_log_dir).await?;
        identity.log_directories.retain(|id| !config.abandoned_log_dirs.contains(id));
        identity.write(&config.metadata_log_dir).await
    }

    /// Notes the cluster of the metadata log, so that a loss of the log alone is noticed.
    pub async fn record_cluster(&self, config: &BrokerConfig, id: &str) -> anyhow::Result<()> {
        let directory = &config.metadata_log_dir;
        if let Some(known) = &self.cluster_id {
            ensure!(
                known == id,
                "the metadata log in {directory:?} belongs to the cluster {id:?}, not to {known:?}"
            );
        } else {
            let identity = Identity::read_known(directory).await?;
            Identity { cluster_id: id.to_owned(), ..identity }.write(directory).await?;
        }
        let path = directory.join(TOOLS_FILE);
        let text = format!(
            "version=1\ncluster.id={id}\nnode.id={}\ndirectory.id={}\n",
            config.node_id,
            uuid_text(self.metadata_directory_id)
        );
        if config.quorum.listener.is_some()
            && !fs::read_file(&path).await.is_ok_and(|old| old == text)
        {
            // Only a tool needs it, so a full disk must not stop the start.
            let written = fs::replace_file(&path, text.into()).await;
            written.unwrap_or_else(|error| tracing::warn!("cannot write {path:?}: {error}"));
        }
        Ok(())
    }
}

pub fn new_id() -> String {
    // Kafka's tools would take an id that begins with a dash for an option.
    std::iter::repeat_with(|| uuid_text(runtime::random_uuid()))
        .find(|id| !id.starts_with('-'))
        .expect("it never ends")
}

async fn check_is_ours_or_empty(path: &Path) -> anyhow::Result<()> {
    let entries = match fs::list_dir(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        result => result.with_context(|| format!("cannot read the data directory {path:?}"))?,
    };
    let has = |name: &str| entries.iter().any(|entry| entry.name == name);
    let from_formatting = |name: &str| {
        has(LOCK_FILE)
            && (name == LOCK_FILE || name == JOURNAL_FOLDER || name.starts_with(IDENTITY_FILE))
    };
    let foreign =
        entries.iter().find(|entry| entry.name != "lost+found" && !from_formatting(&entry.name));
    match foreign {
        Some(_) if has(IDENTITY_FILE) => Ok(()),
        Some(_) if has(TOOLS_FILE) => bail!(
            "{path:?} is a data directory of Apache Kafka, which Hotspool does not take over. \
             Nothing was changed. Point log.dirs at an empty directory"
        ),
        Some(entry) => bail!(
            "{path:?} is not empty (it holds {:?}) and has no {IDENTITY_FILE}, so it is not Hotspool's. \
             Nothing was changed. Point log.dirs at an empty directory",
            entry.name
        ),
        None => Ok(()),
    }
}

async fn lock(directory: &Path) -> anyhow::Result<Lock> {
    fs::ensure_path(directory)
        .await
        .with_context(|| format!("cannot create the data directory {directory:?}"))?;
    let path = directory.join(LOCK_FILE);
    let deadline = runtime::now() + LOCK_PATIENCE;
    let lock = loop {
        if let Some(lock) =
            Lock::try_take(&path).await.with_context(|| format!("cannot lock {path:?}"))?
        {
            break lock;
        }
        ensure!(
            runtime::now() < deadline,
            "{directory:?} is locked: another Hotspool is using it, or it is listed twice. Stop that \
             broker, or point log.dirs at another directory"
        );
        runtime::sleep(LOCK_RETRY).await;
    };
    File::open(&path, Mode::DirectWrite).await.with_context(|| {
        format!("the file system of {directory:?} refuses direct I/O (O_DIRECT): point log.dirs at XFS or ext4")
    })?;
    fs::sync_dir(directory).await.with_context(|| format!("cannot flush {directory:?}"))?;
    Ok(lock)
}

async fn format_journal(path: &Path) -> anyhow::Result<()> {
    recovery::format(path).await.with_context(|| format!("cannot format {path:?}"))
}

/// Returns the identity that new directories take after.
fn check_belong_together(
    config: &BrokerConfig,
    found: &BTreeMap<PathBuf, Identity>,
) -> anyhow::Result<Identity> {
    let Some((first_path, first)) = found.first_key_value() else {
        return Ok(Identity {
            cluster_id: String::new(),
            node_id: config.node_id,
            raft_id: runtime::random_u64().max(1),
            directory_id: String::new(),
            metadata_directory: new_id(),
            log_directories: Vec::new(),
        });
    };
    let id_of = |path: &PathBuf| found.get(path).map(|identity| &identity.directory_id);
    for (path, identity) in found {
        ensure!(
            identity.node_id == config.node_id,
            "{path:?} belongs to node {0}, but node.id is {1}. Set node.id={0}, or use an empty directory",
            identity.node_id,
            config.node_id
        );
        ensure!(
            identity.raft_id == first.raft_id,
            "{path:?} and {first_path:?} belong to different brokers. Take one of them out of the settings"
        );
        ensure!(
            found.values().filter(|other| other.directory_id == identity.directory_id).count() == 1,
            "{path:?} is a copy of another data directory. Take one of them out of the settings"
        );
        ensure!(
            id_of(&config.metadata_log_dir) == Some(&identity.metadata_directory),
            "{:?} does not hold the metadata that goes with {path:?}. Mount its disk, or point \
             metadata.log.dir (by default the first of log.dirs) at it",
            config.metadata_log_dir
        );
    }
    Ok(found[&config.metadata_log_dir].clone())
}

/// Returns the ids of the listed directories that are not there, and adds to `faults` the paths
/// that are not to be used.
fn call_roll(
    config: &BrokerConfig,
    listed: &[String],
    found: &BTreeMap<PathBuf, Identity>,
    faults: &mut BTreeMap<PathBuf, anyhow::Error>,
) -> anyhow::Result<Vec<Arc<str>>> {
    let is_abandoned = |id: &String| config.abandoned_log_dirs.contains(id);
    let is_present = |id: &String| {
        config.log_dirs.iter().any(|path| found.get(path).is_some_and(|it| it.directory_id == *id))
    };
    let missing = listed.iter().filter(|id| !is_abandoned(id) && !is_present(id));
    let missing: Vec<Arc<str>> = missing.map(|id| id.as_str().into()).collect();
    // With none missing, what cannot be read is a new directory, and a mistake in the settings.
    if missing.is_empty()
        && let Some((_, error)) = faults.pop_first()
    {
        return Err(error);
    }
    for path in &config.log_dirs {
        let Some(Identity { directory_id: id, log_directories, .. }) = found.get(path) else {
            if !missing.is_empty() {
                faults
                    .entry(path.clone())
                    .or_insert_with(|| anyhow!("{path:?} is empty or missing"));
            }
            continue;
        };
        if is_abandoned(id) || (log_directories.contains(id) && !listed.contains(id)) {
            ensure!(
                *path != config.metadata_log_dir,
                "{path:?} is in hotspool.abandoned.log.dirs, but holds the metadata. Set \
                 metadata.log.dir to it, and take it out of log.dirs"
            );
            let fault = anyhow!("{path:?} has been abandoned. Empty it to use it again");
            faults.insert(path.clone(), fault);
        }
    }
    ensure!(
        missing.is_empty() || !faults.is_empty(),
        "the log directory {0} is no longer in log.dirs. List it again, or give up its replicas \
         with hotspool.abandoned.log.dirs={0}",
        missing.join(",")
    );
    Ok(missing)
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;
    use futures::channel::mpsc;

    use super::*;
    use crate::runtime::fs::Flush;
    use crate::runtime::simulated::{self, Machine};

    /// The simulated disk panics at two writes to one block.
    #[test]
    fn a_write_of_a_killed_formatter_ends_before_its_lock_is_free() {
        for seed in 0..300 {
            simulated::run(seed, async || {
                let config = BrokerConfig::from_settings([]).unwrap().0;
                let (machine, directory) = (Machine::current(), config.log_dirs[0].clone());
                let (sender, mut writes) = mpsc::unbounded::<PathBuf>();
                let watcher = move |path: &Path, _, _: &_| drop(sender.unbounded_send(path.into()));
                machine.with_disk(|disk| disk.watch_writes(watcher));

                let formatter = machine.start(async move || Directories::claim(&config).await);
                let path = writes.next().await.unwrap();
                formatter.kill();
                let _lock = lock(&directory).await.unwrap();
                let file = File::open(&path, Mode::Write).await.unwrap();
                file.write_at(0, vec!["next".into()], Flush::No).await.unwrap();
            });
        }
    }
}
