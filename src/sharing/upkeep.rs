//! A queue's task: it loads the state, stores each change, and watches the clock and the log.

use std::rc::Rc;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::partition::SharePartition;
use super::queue::{Phase, Queue};
use crate::config::OffsetReset;
use crate::coordinator::group::report_lost_state;
use crate::coordinator::share::{self, ShareState};
use crate::runtime::{self, first};
use crate::types::Offset;
use crate::types::limits::IDLE_SHARE_PARTITION_MS;

/// A queue that nobody waits for watches no log, and looks this often.
const REVIEW_INTERVAL: Duration = Duration::from_secs(5);

/// The pause after a failure doubles from the first to the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(SHORTEST_PAUSE)
    }

    pub async fn pause(&mut self) {
        runtime::sleep(self.0).await;
        self.0 = (2 * self.0).min(LONGEST_PAUSE);
    }
}

impl Queue {
    /// Ends when the queue has closed.
    pub async fn run(self: Rc<Self>) {
        let serving = async {
            Box::pin(self.load()).await?;
            first(self.store_changes(), self.post_dead_letters()).await
        };
        let stopping = async {
            self.shard.replication_stopped().await;
            Err(ResponseError::NotLeaderOrFollower)
        };
        if let Err(error) = first(self.watch(), first(serving, stopping)).await {
            self.close(error);
        }
    }

    async fn watch(&self) -> Result<(), ResponseError> {
        loop {
            self.check_open()?;
            let now = runtime::now();
            self.alarm.set(now + REVIEW_INTERVAL);
            self.tend(now);
            if now > self.last_visit.get() + self.longest_idleness() && self.is_at_rest() {
                return Err(ResponseError::FencedStateEpoch);
            }
            self.check_open()?;
            self.alarm_moved.lower();
            let log_changed = async {
                self.log_watcher.changed().await;
                self.log_watcher.take_changes();
                self.is_watching_log.set(false);
            };
            runtime::timeout_at(self.alarm.get(), first(self.alarm_moved.wait(), log_changed))
                .await;
        }
    }

    fn longest_idleness(&self) -> Duration {
        let makes_way = !self.usage.room().takes_new_key() && self.line.borrow().is_deserted();
        if makes_way { REVIEW_INTERVAL } else { Duration::from_millis(IDLE_SHARE_PARTITION_MS) }
    }

    fn is_at_rest(&self) -> bool {
        let partition = self.partition.borrow();
        partition.version() == self.committed_version.get()
            && partition.next_expiry().is_none()
            && partition.dead_letters().next().is_none()
    }

    fn enter(&self, phase: Phase) -> Result<(), ResponseError> {
        self.check_open()?;
        self.progress.announce();
        if self.phase.replace(phase) != phase {
            self.tend(runtime::now());
        }
        Ok(())
    }

    async fn load(&self) -> Result<(), ResponseError> {
        let mut backoff = Backoff::new();
        let stored = loop {
            // A deposed leader must not speak in its successor's epoch.
            self.check_open()?;
            let epoch = self.replica.epoch();
            let end_of = |former| Some(self.replica.log.end_of_epoch(former, epoch)?.1);
            match share::read(&self.shard, self.key.clone(), epoch, end_of).await {
                Err(error) if share::is_retriable(error) => backoff.pause().await,
                Err(error @ ResponseError::GroupIdNotFound) => {
                    report_lost_state(&self.shard, self.key.clone()).await;
                    return Err(error);
                }
                result => break result?,
            }
        };
        let start = match stored.start_offset {
            Offset::NONE => self.choose_start().await?,
            start => start,
        };
        *self.partition.borrow_mut() = SharePartition::new(&stored, start, &self.config());
        self.enter(Phase::Serving)
    }

    async fn choose_start(&self) -> Result<Offset, ResponseError> {
        let (log, reset) = (&self.replica.log, self.config().offset_reset);
        if reset == OffsetReset::Earliest {
            return Ok(log.start_offset());
        }
        log.wait_until(|| Ok(!self.replica.high_watermark_may_lag())).await?;
        let end = log.high_watermark();
        let OffsetReset::ByDuration { age_ms } = reset else { return Ok(end) };
        let since_ms = runtime::wall_clock_ms().saturating_sub(age_ms).max(0);
        let found = log.find_timestamp(since_ms, log.start_offset()).await?;
        Ok(found.map_or(end, |found| found.offset.min(end)))
    }

    /// One write is under way at a time, and the next takes all that has changed meanwhile.
    async fn store_changes(&self) -> Result<(), ResponseError> {
        loop {
            self.has_change.wait().await;
            let Some(change) = self.partition.borrow_mut().take_change() else { continue };
            self.committed_version.set(self.store(change).await?);
            self.enter(Phase::Serving)?;
        }
    }

    /// Returns the version that it has stored.
    async fn store(&self, mut change: ShareState) -> Result<u64, ResponseError> {
        let mut backoff = Backoff::new();
        loop {
            self.check_open()?;
            let version = self.partition.borrow().version();
            let (key, epoch) = (self.key.clone(), self.replica.epoch());
            match share::write(&self.shard, key, epoch, change.clone()).await {
                Err(error) if share::is_retriable(error) => self.enter(Phase::Stalled)?,
                result => return result.map(|()| version),
            }
            backoff.pause().await;
            // It may join ranges for which the coordinator has no room.
            if let Some(later) = self.partition.borrow_mut().take_change() {
                change.absorb(&later);
            }
        }
    }
}
