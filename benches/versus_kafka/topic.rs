//! A topic that lives for one run.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::requests::{creatable, list_offsets, topic_name};
use harness::{Client, PartitionView, wait_for};
use kafka_protocol::messages::DeleteTopicsRequest;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use uuid::Uuid;

use crate::broker::Broker;
use crate::load::{Generator, Leaders, Shape};
use crate::tls::Tls;

const LATEST: i64 = -1;

pub struct Topic {
    pub name: String,
    id: Uuid,
}

impl Topic {
    pub fn create(broker: &Broker, partitions: usize) -> Result<Self> {
        let name = format!("load-{:08x}", fastrand::u32(..));
        let partitions = partitions as i32;
        let replicas = broker.setup.cgroup.nodes as i16;
        let in_sync = if replicas > 1 { "2" } else { "1" };
        let settings = &[("min.insync.replicas", in_sync), ("max.message.bytes", "11000000")];
        let mut client = broker.client()?;
        client.create(creatable(&name, partitions, settings).with_replication_factor(replicas))?;
        let mut topic = Self { name, id: Uuid::nil() };
        topic.end_offsets(broker)?;
        topic.id = client.topic_id(&topic.name)?;
        Ok(topic)
    }

    /// Connects new producers and consumers.
    pub fn generator(&self, broker: &Broker, shape: Shape) -> Result<Generator> {
        let mut client = broker.client()?;
        let ids: Vec<_> =
            (0..shape.producers).map(|_| client.producer_id()).collect::<Result<_>>()?;
        let (mut leaders, tls) = (self.leaders(broker)?, broker.setup.tls.map(|tls| &tls.client));
        if tls.is_some() {
            leaders = leaders.into_iter().map(|(plain, led)| (Tls::address(plain), led)).collect();
        }
        Generator::connect(&leaders, tls, self.id, shape, &ids, self.end_offsets(broker)?)
    }

    /// Waits until every replica is in sync.
    pub fn in_sync(&self, broker: &Broker) -> Result<Vec<PartitionView>> {
        let mut client = broker.client()?;
        wait_for("every replica to be in sync", || {
            Ok(client
                .partitions(&self.name)?
                .filter(|all| all.iter().all(PartitionView::is_in_sync)))
        })
    }

    fn leaders(&self, broker: &Broker) -> Result<Leaders> {
        let mut leaders = Leaders::new();
        for (index, partition) in self.in_sync(broker)?.iter().enumerate() {
            let leader = partition.leader.expect("it is in sync");
            leaders.entry(broker.address_of(leader)).or_default().push(index);
        }
        Ok(leaders)
    }

    /// Waits until every partition answers.
    pub fn end_offsets(&self, broker: &Broker) -> Result<Vec<i64>> {
        wait_for("the partitions' end offsets", || {
            let mut found = Vec::new();
            for (address, partitions) in self.leaders(broker)? {
                let request =
                    list_offsets(&self.name, partitions.iter().map(|&at| (at as i32, LATEST)));
                found.extend(
                    Client::connect(address)?.call(7, &request)?.topics.remove(0).partitions,
                );
            }
            found.sort_by_key(|partition| partition.partition_index);
            Ok(found.iter().map(|end| (end.error_code == 0).then_some(end.offset)).collect())
        })
    }

    /// Takes the segments out of the page cache.
    pub fn evict(&self, broker: &Broker) -> Result<()> {
        // Dirty pages would stay.
        nix::unistd::sync();
        for folder in self.folders(broker)? {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                if path.extension().is_some_and(|extension| extension == "log") {
                    posix_fadvise(
                        File::open(path)?,
                        0,
                        0,
                        PosixFadviseAdvice::POSIX_FADV_DONTNEED,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Returns once the files are gone.
    pub fn delete(&self, broker: &Broker) -> Result<()> {
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![topic_name(&self.name)])
            .with_timeout_ms(60_000);
        let error_code = broker.client()?.call(5, &request)?.responses[0].error_code;
        ensure!(error_code == 0, "deleting a topic failed with error {error_code}");
        wait_for("a deleted topic's files to go", || {
            Ok(self.folders(broker)?.is_empty().then_some(()))
        })
    }

    /// The partitions' folders, also those that were renamed for deletion.
    fn folders(&self, broker: &Broker) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for directory in broker.data_directories() {
            for entry in fs::read_dir(directory)? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().starts_with(&self.name) {
                    folders.push(entry.path());
                }
            }
        }
        Ok(folders)
    }
}
