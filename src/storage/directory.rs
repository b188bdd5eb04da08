//! Claiming the data directories: telling ours from others, locking them and formatting new ones.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::journal::JOURNAL_FOLDER;
use super::recovery;
use crate::config::{BrokerConfig, parse_properties};
use crate::runtime;
use crate::runtime::fs::{self, File, Lock, Mode};
use crate::types::{NodeId, uuid_text};

const IDENTITY_FILE: &str = "hotspool.properties";
/// Made first, so that it also marks a directory whose formatting was cut short.
const LOCK_FILE: &str = "hotspool.lock";
const VERSION: u32 = 1;

/// The kernel holds a killed broker's lock until its last writes have landed.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_RETRY: Duration = Duration::from_millis(5);

/// The data directories, held by this process.
pub struct Directories {
    pub cluster_id: String,
    /// Drawn when the metadata directory is formatted, so that a wiped voter never votes twice.
    pub raft_id: u64,
    pub locks: Vec<Lock>,
}

#[derive(Clone, PartialEq, Eq)]
struct Identity {
    cluster_id: String,
    node_id: NodeId,
    raft_id: u64,
    directory_id: String,
    /// The id of the directory that holds the metadata log.
    metadata_directory: String,
    /// The ids of the log directories. Each directory knows the others, so that a loss is noticed.
    log_directories: Vec<String>,
}

impl Directories {
    /// Changes nothing in any directory unless all of them are ours or empty.
    pub async fn claim(config: &BrokerConfig) -> anyhow::Result<Self> {
        let mut paths = vec![&config.metadata_log_dir];
        paths.extend(config.log_dirs.iter().filter(|&path| *path != config.metadata_log_dir));
        for path in &paths {
            check_is_ours_or_empty(path).await?;
        }
        let (mut locks, mut found) = (Vec::new(), BTreeMap::new());
        for &path in &paths {
            locks.push(lock(path).await?);
            if let Some(identity) = Identity::read(path).await? {
                found.insert(path.clone(), identity);
            }
        }
        Lock::hold_while_this_shard_writes(&locks)?;
        let model = check_nothing_is_lost(config, &found)?;

        // A directory is listed by the others only once it has been formatted itself.
        let mut identities = Vec::new();
        for &path in &paths {
            let is_log_directory = config.log_dirs.contains(path);
            let old = found.remove(path);
            if is_log_directory
                && !model
                    .log_directories
                    .iter()
                    .any(|id| Some(id) == old.as_ref().map(|old| &old.directory_id))
            {
                format_journal(path).await?;
            }
            let identity = match old {
                Some(identity) => identity,
                None => {
                    let holds_metadata = *path == config.metadata_log_dir;
                    let directory_id =
                        if holds_metadata { model.metadata_directory.clone() } else { new_id() };
                    let identity = Identity { directory_id, ..model.clone() };
                    identity.write(path).await?;
                    identity
                }
            };
            identities.push((path, identity, is_log_directory));
        }
        let log_directories = identities.iter().filter(|(.., is_log_directory)| *is_log_directory);
        let log_directories: Vec<_> =
            log_directories.map(|(_, identity, _)| identity.directory_id.clone()).collect();
        for (path, identity, _) in identities {
            if identity.log_directories != log_directories {
                Identity { log_directories: log_directories.clone(), ..identity }
                    .write(path)
                    .await?;
            }
        }
        Ok(Self { cluster_id: model.cluster_id, raft_id: model.raft_id, locks })
    }
}

fn new_id() -> String {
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
        Some(_) if has("meta.properties") => bail!(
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
fn check_nothing_is_lost(
    config: &BrokerConfig,
    found: &BTreeMap<PathBuf, Identity>,
) -> anyhow::Result<Identity> {
    let Some((first_path, first)) = found.first_key_value() else {
        return Ok(Identity {
            cluster_id: new_id(),
            node_id: config.node_id,
            raft_id: runtime::random_u64().max(1),
            directory_id: String::new(),
            metadata_directory: new_id(),
            log_directories: Vec::new(),
        });
    };
    let id_of = |path: &PathBuf| found.get(path).map(|identity| &identity.directory_id);
    let mut model = first.clone();
    for (path, identity) in found {
        ensure!(
            identity.node_id == config.node_id,
            "{path:?} belongs to node {0}, but node.id is {1}. Set node.id={0}, or use an empty directory",
            identity.node_id,
            config.node_id
        );
        ensure!(
            (&identity.cluster_id, identity.raft_id) == (&first.cluster_id, first.raft_id),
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
        for id in &identity.log_directories {
            ensure!(
                config.log_dirs.iter().any(|path| id_of(path) == Some(id)),
                "the log directory {id}, which {:?} lists, is empty, missing or not in log.dirs. \
                 Mount its disk or list it again; starting without it would lose its partitions",
                path.join(IDENTITY_FILE)
            );
            if !model.log_directories.contains(id) {
                model.log_directories.push(id.clone());
            }
        }
    }
    Ok(model)
}

impl Identity {
    async fn read(directory: &Path) -> anyhow::Result<Option<Self>> {
        let path = directory.join(IDENTITY_FILE);
        let identity = match fs::read_file(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.map_err(anyhow::Error::from).and_then(|bytes| Self::parse(&bytes)),
        };
        identity.map(Some).with_context(|| format!("cannot read {path:?}"))
    }

    fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let values: BTreeMap<_, _> = parse_properties(bytes)?.into_iter().collect();
        let value =
            |name: &str| values.get(name).cloned().with_context(|| format!("{name} is missing"));
        let version = value("version")?;
        ensure!(version == VERSION.to_string(), "format version {version} needs a newer Hotspool");
        Ok(Self {
            cluster_id: value("cluster.id")?,
            node_id: NodeId(value("node.id")?.parse()?),
            raft_id: value("raft.id")?.parse()?,
            directory_id: value("directory.id")?,
            metadata_directory: value("metadata.directory.id")?,
            log_directories: value("log.directory.ids")?
                .split_terminator(',')
                .map(str::to_owned)
                .collect(),
        })
    }

    async fn write(&self, directory: &Path) -> anyhow::Result<()> {
        let Self {
            cluster_id,
            node_id,
            raft_id,
            directory_id,
            metadata_directory,
            log_directories,
        } = self;
        let text = format!(
            "version={VERSION}\ncluster.id={cluster_id}\nnode.id={node_id}\nraft.id={raft_id}\n\
             directory.id={directory_id}\nmetadata.directory.id={metadata_directory}\n\
             log.directory.ids={}\n",
            log_directories.join(",")
        );
        let path = directory.join(IDENTITY_FILE);
        fs::replace_file(&path, text.into()).await.with_context(|| format!("cannot write {path:?}"))
    }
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
