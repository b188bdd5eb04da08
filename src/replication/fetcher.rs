//! Copying, in one fetch session, the partitions that this shard follows on one leader.
//!
//! A fetch names a log's end only once that is durable, so each fetch acknowledges the last.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{
    FetchPartition, FetchTopic, ForgottenTopic, ReplicaState,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::copying::Copying;
use super::throttle::Growth;
use super::{Replica, Throttles};
use crate::config::BrokerConfig;
use crate::network::{Client, Transport};
use crate::runtime::{self, Signal, first};
use crate::storage::Room;
use crate::types::{BrokerEpoch, LeaderEpoch, NodeId, Offset, PartitionId, TopicId};

const FETCH_VERSION: i16 = 17;

/// The first pause after a failure. Most failures are an image that has reached one broker sooner.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How long a fetch that may be parked at the leader delays a partition that has to join it.
const PATIENCE: Duration = Duration::from_millis(50);

/// Where a leader is, and on what terms this broker fetches.
pub struct Source {
    pub host: String,
    pub port: u16,
    pub transport: Arc<Transport>,
    pub config: Arc<BrokerConfig>,
    pub own_run: BrokerEpoch,
}

pub struct Fetcher {
    leader: NodeId,
    throttles: Arc<Throttles>,
    followed: RefCell<BTreeMap<PartitionId, Followed>>,
    /// The partitions whose entry in the session may be out of date.
    changed: RefCell<BTreeSet<PartitionId>>,
    joined: Signal,
    /// The session's id, and the epoch of its next request.
    session: Cell<(i32, i32)>,
}

struct Followed {
    replica: Rc<Replica>,
    /// What the session holds for it.
    asked: Option<(LeaderEpoch, Offset)>,
    told_start: Offset,
    copying: Copying,
    growth: Growth,
    wanted: bool,
    resume_at: Option<Instant>,
    pause: Duration,
}

impl Fetcher {
    pub fn new(leader: NodeId, throttles: Arc<Throttles>) -> Self {
        let (followed, changed, joined, session) = Default::default();
        Self { leader, throttles, followed, changed, joined, session }
    }

    /// Starts on a partition, or takes note of its new epoch.
    pub fn follow(&self, replica: Rc<Replica>) {
        let id = replica.log.id();
        let mut followed = self.followed.borrow_mut();
        let asked = followed.get(&id).and_then(|followed| followed.asked);
        let copying = Copying::default();
        followed.insert(
            id,
            Followed {
                replica,
                asked,
                told_start: Offset::NONE,
                copying,
                growth: Growth::default(),
                wanted: true,
                resume_at: None,
                pause: SHORTEST_PAUSE,
            },
        );
        self.changed.borrow_mut().insert(id);
        self.joined.raise();
    }

    pub fn unfollow(&self, id: PartitionId) {
        if let Some(followed) = self.followed.borrow_mut().get_mut(&id) {
            followed.wanted = false;
            self.changed.borrow_mut().insert(id);
        }
    }

    /// Whether the leader may still hear of the partition from this fetcher.
    pub fn knows(&self, id: PartitionId) -> bool {
        self.followed.borrow().contains_key(&id)
    }

    /// Has the next request name the partition, if it is followed.
    pub fn ask_again(&self, id: PartitionId) {
        self.changed.borrow_mut().insert(id);
    }

    /// Runs for as long as the shard does, and holds no connection while it follows nothing.
    pub async fn run(&self, source: impl Fn() -> Option<Source>) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            self.followed.borrow_mut().retain(|_, followed| {
                followed.asked = None;
                followed.wanted
            });
            self.changed.replace(self.followed.borrow().keys().copied().collect());
            if self.followed.borrow().is_empty() {
                self.joined.wait().await;
                continue;
            }
            if let Err(error) = self.converse(&source, &mut pause).await {
                if pause == SHORTEST_PAUSE {
                    tracing::info!("cannot fetch from broker {}: {error:#}", self.leader);
                }
                runtime::timeout(pause, self.joined.wait()).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }

    /// Returns when a new session is called for.
    async fn converse(
        &self,
        source: &impl Fn() -> Option<Source>,
        pause: &mut Duration,
    ) -> Result<()> {
        let locate = || source().context("it has no inter-broker listener");
        let Source { host, port, transport, .. } = locate()?;
        let mut client = Client::connect(&transport.to_brokers, &host, port).await?;
        // Naming the old session closes it.
        self.session.update(|(id, _)| (id, 0));
        while !self.followed.borrow().is_empty() {
            let source = locate()?;
            self.joined.lower();
            let request = self.next_request(&source);
            let wait = Duration::from_millis(request.max_wait_ms as u64);
            if self.followed.borrow().values().all(|followed| followed.asked.is_none()) {
                runtime::timeout(wait, self.joined.wait()).await;
                return Ok(());
            }
            client.send(FETCH_VERSION, &request).await?;
            let interruption = async {
                self.joined.wait().await;
                runtime::sleep(PATIENCE).await;
                Ok(false)
            };
            if !first(async { client.reply_begins(wait).await.map(|()| true) }, interruption)
                .await?
            {
                return Ok(());
            }
            let response: FetchResponse = client.receive::<FetchRequest>(FETCH_VERSION).await?;
            ensure!(response.error_code == 0, "it answered with error {}", response.error_code);
            *pause = SHORTEST_PAUSE;
            let sessionless = response.session_id == 0;
            self.session.update(|(_, epoch)| {
                (response.session_id, if sessionless { 0 } else { epoch % i32::MAX + 1 })
            });
            self.store(response, &source.config).await;
            if sessionless {
                self.followed.borrow_mut().values_mut().for_each(|followed| followed.asked = None);
                self.changed.borrow_mut().extend(self.followed.borrow().keys());
            }
        }
        Ok(())
    }

    fn next_request(&self, Source { config, own_run, .. }: &Source) -> FetchRequest {
        let (now, mut wait) = (runtime::now(), config.replica_fetch_wait_max);
        let (mut topics, mut forgotten) = (Vec::<FetchTopic>::new(), Vec::<ForgottenTopic>::new());
        let mut all = self.followed.borrow_mut();
        self.changed.borrow_mut().retain(|id| {
            let Some(followed) = all.get_mut(id) else { return false };
            let (replica, wanted) = (&followed.replica, followed.wanted);
            let log = &replica.log;
            let delay = if wanted { self.delay(followed, config, now) } else { None };
            if wanted && delay.is_none() {
                if topics.last().is_none_or(|topic| topic.topic_id != id.topic.0) {
                    topics.push(FetchTopic::default().with_topic_id(id.topic.0));
                }
                let partition = FetchPartition::default()
                    .with_partition(id.index)
                    .with_current_leader_epoch(replica.epoch().0)
                    .with_fetch_offset(log.end_offset().0)
                    .with_last_fetched_epoch(log.latest_epoch().unwrap_or(LeaderEpoch::NONE).0)
                    .with_log_start_offset(log.start_offset().0)
                    .with_partition_max_bytes(config.replica_fetch_max_bytes as i32);
                topics.last_mut().expect("it was just added").partitions.push(partition);
                followed.asked = Some((replica.epoch(), log.end_offset()));
                followed.told_start = log.start_offset();
                // The leader is to hear of the new start soon, for DeleteRecords waits for it.
                let due_start = followed.copying.due_start(replica);
                if let Some(start) = due_start {
                    log.follow_start(start);
                    wait = wait.min(SHORTEST_PAUSE);
                }
                return due_start.is_some();
            }
            if followed.asked.take().is_some() {
                forgotten.push(
                    ForgottenTopic::default()
                        .with_topic_id(id.topic.0)
                        .with_partitions(vec![id.index]),
                );
            }
            wait = wait.min(delay.unwrap_or(wait));
            if !wanted {
                all.remove(id);
            }
            wanted
        });
        let (session_id, session_epoch) = self.session.get();
        FetchRequest::default()
            .with_replica_state(
                ReplicaState::default()
                    .with_replica_id(config.node_id.0.into())
                    .with_replica_epoch(own_run.0),
            )
            .with_max_wait_ms(wait.as_millis().max(1) as i32)
            .with_min_bytes(1)
            .with_max_bytes(config.replica_fetch_response_max_bytes as i32)
            .with_session_id(session_id)
            .with_session_epoch(session_epoch)
            .with_topics(topics)
            .with_forgotten_topics_data(forgotten)
    }

    /// When to look again at a partition that cannot be fetched now.
    fn delay(&self, followed: &Followed, config: &BrokerConfig, now: Instant) -> Option<Duration> {
        let (replica, log) = (&followed.replica, &followed.replica.log);
        let throttled = |rate| self.throttles.follower.is_exceeded(rate, now);
        let outruns = |rate| self.throttles.balancing.is_exceeded(rate, now);
        if log.check_has_room(least_room(replica)).is_err() {
            Some(LONGEST_PAUSE)
        } else if throttle_rate(replica, config).is_some_and(throttled)
            || balancing_rate(replica, config).is_some_and(outruns)
        {
            Some(5 * SHORTEST_PAUSE)
        } else if replica.is_rewriting() || log.durable_offset() < log.end_offset() {
            Some(SHORTEST_PAUSE)
        } else {
            followed.resume_at?.checked_duration_since(now)
        }
    }

    /// Appends what a reply holds, and waits until it is durable.
    async fn store(&self, response: FetchResponse, config: &BrokerConfig) {
        let (now, now_ms) = (runtime::now(), runtime::wall_clock_ms());
        let mut appended = Vec::new();
        for topic in response.responses {
            for data in topic.partitions {
                let id =
                    PartitionId { topic: TopicId(topic.topic_id), index: data.partition_index };
                let mut all = self.followed.borrow_mut();
                let Some(followed) = all.get_mut(&id) else { continue };
                let replica = &followed.replica;
                let is_current = followed.wanted
                    && !replica.is_rewriting()
                    && followed.asked == Some((replica.epoch(), replica.log.end_offset()));
                let bytes = data.records.as_ref().map_or(0, Bytes::len);
                let only_watermark =
                    bytes == 0 && data.error_code == 0 && data.diverging_epoch.epoch < 0;
                if !is_current {
                    self.changed.borrow_mut().insert(id);
                    continue;
                }
                if let Some(rate) = throttle_rate(replica, config) {
                    self.throttles.follower.charge(bytes, rate, now);
                }
                let (end_before, high_watermark) = (replica.log.end_offset(), data.high_watermark);
                match followed.copying.copy(replica, data, now_ms) {
                    Ok(()) => followed.pause = SHORTEST_PAUSE,
                    Err(error) => {
                        if followed.pause * 2 > LONGEST_PAUSE && followed.pause < LONGEST_PAUSE {
                            tracing::warn!(
                                "cannot copy partition {} of the topic {} from broker {}: {error}",
                                id.index,
                                id.topic,
                                self.leader
                            );
                        }
                        followed.resume_at = Some(now + followed.pause);
                        followed.pause = LONGEST_PAUSE.min(2 * followed.pause);
                    }
                }
                if let Some(rate) = balancing_rate(replica, config).filter(|_| bytes > 0) {
                    let offsets = (replica.log.end_offset() - end_before).max(0) as u64;
                    let bytes = followed.growth.chargeable(bytes, offsets, Offset(high_watermark));
                    self.throttles.balancing.charge(bytes, rate, now);
                }
                if !only_watermark
                    || replica.is_rewriting()
                    || followed.copying.due_start(replica).is_some()
                    || followed.told_start != replica.log.start_offset()
                {
                    self.changed.borrow_mut().insert(id);
                }
                if bytes > 0 {
                    appended
                        .push((followed.replica.log.clone(), followed.replica.log.end_offset()));
                }
            }
        }
        for (log, end) in appended.into_iter().rev() {
            // A log that fails is left out of the next request.
            let _ = log
                .wait_until(|| {
                    Ok(log.durable_offset() >= end.min(log.end_offset())
                        || log.check_writable().is_err())
                })
                .await;
        }
    }
}

fn throttle_rate(replica: &Replica, config: &BrokerConfig) -> Option<u64> {
    config.follower_throttled_rate.filter(|_| {
        !replica.is_in_sync()
            && replica
                .config()
                .follower_throttled_replicas
                .contains(replica.log.id().index, config.node_id)
    })
}

fn balancing_rate(replica: &Replica, config: &BrokerConfig) -> Option<u64> {
    (replica.is_being_added_by_balancer() && !replica.is_in_sync())
        .then_some(config.balancing.bytes_per_second)
}

fn least_room(replica: &Replica) -> Room {
    match (replica.is_in_sync(), replica.is_being_added_by_balancer()) {
        (true, _) => Room::OnlyHeadroom,
        (false, false) => Room::Low,
        (false, true) => Room::Ample,
    }
}
