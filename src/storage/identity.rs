//! The file that says whose a data directory is.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::config::parse_properties;
use crate::runtime::fs;
use crate::types::NodeId;

pub const IDENTITY_FILE: &str = "hotspool.properties";
const VERSION: u32 = 1;

#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    /// Empty until the node has joined. Only that of the metadata directory counts.
    pub cluster_id: String,
    pub node_id: NodeId,
    pub raft_id: u64,
    pub directory_id: String,
    /// The id of the directory that holds the metadata log.
    pub metadata_directory: String,
    /// The ids of the log directories. The metadata directory's list counts. A directory that
    /// lists itself, and is not in that list, has been abandoned.
    pub log_directories: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {0:?}")]
pub struct Unreadable(PathBuf);

impl Identity {
    /// `None` if the directory is not one of ours.
    pub async fn read(directory: &Path) -> anyhow::Result<Option<Self>> {
        let path = directory.join(IDENTITY_FILE);
        let identity = match fs::read_file(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.map_err(anyhow::Error::from).and_then(|bytes| Self::parse(&bytes)),
        };
        identity.map(Some).context(Unreadable(path))
    }

    pub async fn read_known(directory: &Path) -> anyhow::Result<Self> {
        Self::read(directory).await?.with_context(|| format!("{directory:?} has been emptied"))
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

    pub async fn write(&self, directory: &Path) -> anyhow::Result<()> {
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
