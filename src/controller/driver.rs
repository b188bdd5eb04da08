//! Runs operations one at a time and commits what they decide.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use kafka_protocol::ResponseError;

use super::{Active, Draft, Inbox};
use crate::config::BrokerConfig;
use crate::metadata::{Image, Record, decode_records, encode_records};
use crate::protocol::ApiError;
use crate::raft::{Growth, Raft, Refusal, TICK};
use crate::runtime;

pub struct Controller {
    raft: Raft,
    image: Arc<Image>,
    config: Arc<BrokerConfig>,
}

impl Controller {
    /// Replays the metadata log in `directory`, or begins one there.
    pub async fn open(
        directory: PathBuf,
        config: Arc<BrokerConfig>,
        cluster_id: String,
        raft_id: u64,
    ) -> Result<Self> {
        let (raft, snapshot) = Raft::open(directory.clone(), raft_id).await?;
        let mut controller = Self { raft, image: Arc::default(), config };
        let context = || format!("cannot replay the metadata log in {directory:?}");
        controller.replay(&snapshot).with_context(context)?;
        controller.advance().await.with_context(context)?;
        if controller.image.cluster_id().is_empty() {
            controller.commit(vec![Record::Cluster { id: cluster_id.clone() }], 0).await??;
        }
        let found = controller.image.cluster_id();
        ensure!(
            found == cluster_id,
            "the metadata log in {directory:?} belongs to the cluster {found:?}, not to {cluster_id:?}"
        );
        // This start's election has used some of the room that the next one needs.
        let snapshot = || encode_records(controller.image.snapshot());
        controller.raft.make_room(0, Growth::AddsNothing, snapshot).await??;
        Ok(controller)
    }

    pub fn image(&self) -> Arc<Image> {
        self.image.clone()
    }

    /// Serves until every handle is gone. An error means that the log can no longer be written.
    pub async fn run(mut self, mut inbox: Inbox, publish: impl AsyncFn(Arc<Image>)) -> Result<()> {
        let mut active = Active::new(&self.image, runtime::now());
        let mut next_tick = runtime::now() + TICK;
        loop {
            let image = Image::clone(&self.image);
            let mut draft = Draft::new(image, self.config.clone(), runtime::random_u64());
            let mut reply = None;
            if runtime::now() >= next_tick {
                next_tick = runtime::now() + TICK;
                self.raft.tick();
                if self.advance().await? {
                    publish(self.image()).await;
                    continue;
                }
                active.tick(&mut draft, runtime::now());
            } else if let Some(message) = runtime::timeout_at(next_tick, inbox.0.next()).await {
                let Some((command, sender)) = message else { return Ok(()) };
                reply = Some((sender, active.decide(&mut draft, command, runtime::now())));
            }
            let failover_bytes = draft.image().failover_bytes();
            let records = draft.into_records();
            let mut outcome = Ok(());
            if !records.is_empty() {
                outcome = self.commit(records, failover_bytes).await?;
                match outcome {
                    Ok(()) => publish(self.image()).await,
                    Err(refusal) => tracing::warn!("A change of metadata was refused. {refusal}"),
                }
            }
            if let Some((sender, answer)) = reply {
                // A change stands even if whoever asked for it has gone.
                drop(sender.send(outcome.map(|()| answer).map_err(api_error)));
            }
        }
    }

    async fn commit(
        &mut self,
        records: Vec<Record>,
        failover_bytes: usize,
    ) -> Result<Result<(), Refusal>> {
        let growth =
            if records.iter().all(Record::is_upkeep) { Growth::AddsNothing } else { Growth::Adds };
        let snapshot = || encode_records(self.image.snapshot());
        let entry = encode_records(records);
        // What adds to the metadata must leave room for a broker to start on a full disk.
        if growth == Growth::Adds
            && let Err(refusal) =
                self.raft.make_room(entry.len() + failover_bytes, growth, snapshot).await?
        {
            return Ok(Err(refusal));
        }
        let proposed = self.raft.propose(entry, growth, snapshot).await?;
        if proposed.is_ok() {
            ensure!(self.advance().await?, "the only voter did not commit its own entry");
        }
        Ok(proposed)
    }

    /// Whether the image changed.
    async fn advance(&mut self) -> Result<bool> {
        let entries = self.raft.advance().await?;
        entries.iter().try_for_each(|entry| self.replay(entry))?;
        Ok(!entries.is_empty())
    }

    fn replay(&mut self, encoded: &[u8]) -> Result<()> {
        let image = Arc::make_mut(&mut self.image);
        Ok(decode_records(encoded)?.into_iter().try_for_each(|record| image.replay(record))?)
    }
}

fn api_error(refusal: Refusal) -> ApiError {
    let code = match refusal {
        Refusal::DiskFull => ResponseError::KafkaStorageError,
        Refusal::TooLarge => ResponseError::PolicyViolation,
    };
    ApiError::new(code, refusal.to_string())
}
