//! A topic that lives for one run.

use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::requests::{list_offsets, topic_name};
use harness::wait_for;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{DeleteTopicsRequest, MetadataRequest};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use uuid::Uuid;

use crate::broker::Broker;
use crate::load::{Generator, Shape};

const LATEST: i64 = -1;

pub struct Topic {
    pub name: String,
    id: Uuid,
    partitions: i32,
}

impl Topic {
    pub fn create(broker: &Broker, partitions: usize) -> Result<Self> {
        let name = format!("load-{:08x}", fastrand::u32(..));
        let partitions = partitions as i32;
        let mut client = broker.client()?;
        client.create_topic(&name, partitions, &[])?;
        let wanted = MetadataRequestTopic::default().with_name(Some(topic_name(&name)));
        let reply = client.call(12, &MetadataRequest::default().with_topics(Some(vec![wanted])))?;
        Ok(Self { name, id: reply.topics[0].topic_id, partitions })
    }

    /// Connects new producers and consumers.
    pub fn generator(&self, broker: &Broker, shape: Shape) -> Result<Generator> {
        let mut client = broker.client()?;
        let ids: Vec<_> =
            (0..shape.producers).map(|_| client.producer_id()).collect::<Result<_>>()?;
        Generator::connect(broker.address(), self.id, shape, &ids, self.end_offsets(broker)?)
    }

    /// Waits until every partition answers.
    pub fn end_offsets(&self, broker: &Broker) -> Result<Vec<i64>> {
        let request = list_offsets(&self.name, (0..self.partitions).map(|index| (index, LATEST)));
        let mut client = broker.client()?;
        wait_for("the partitions' end offsets", || {
            let mut found = client.call(7, &request)?.topics.remove(0).partitions;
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
        for entry in fs::read_dir(broker.data_directory())? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(&self.name) {
                folders.push(entry.path());
            }
        }
        Ok(folders)
    }
}
