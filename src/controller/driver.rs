//! Runs the active controller for as long as this node leads the quorum.
//!
//! A decision does not wait for the one before it to be committed. It is made on the image that the
//! leader's whole log gives, and its answer is held back until that much is committed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::future::pending;
use kafka_protocol::ResponseError;

use super::submission::{decode, encode};
use super::{Active, Command, Draft, Inbox, credentials, relay};
use crate::config::BrokerConfig;
use crate::metadata::{Broker, Image, Record, encode_records};
use crate::protocol::ApiError;
use crate::quorum::{Delivery, Quorum, Reply};
use crate::raft::{Growth, Position, Refusal};
use crate::runtime::{self, Socket, first};
use crate::security;
use crate::types::{BrokerEpoch, NodeId};

/// How often sessions are checked, and brokers without a link are probed.
const TICK: Duration = Duration::from_millis(100);
const PROBE_PATIENCE: Duration = Duration::from_secs(1);

/// Serves this node's shards and, whenever it leads, the whole cluster.
pub async fn run<T>(
    quorum: Rc<Quorum>,
    config: Arc<BrokerConfig>,
    mut deliveries: mpsc::UnboundedReceiver<Delivery>,
    inbox: Inbox,
) -> T {
    let leading = async {
        loop {
            let elected = quorum.raft.until(|node| node.active_term());
            let term = first(elected, turn_away(&mut deliveries)).await;
            let deposed =
                quorum.raft.until(|node| (node.active_term() != Some(term)).then_some(()));
            first(deposed, Driver::new(quorum.clone(), config.clone(), term).run(&mut deliveries))
                .await;
        }
    };
    first(leading, relay::run(quorum.clone(), inbox, config.broker_session_timeout)).await
}

/// A command that is dropped undecided is sent again, to whoever leads then.
async fn turn_away<T>(deliveries: &mut mpsc::UnboundedReceiver<Delivery>) -> T {
    while deliveries.next().await.is_some() {}
    pending().await
}

struct Driver {
    quorum: Rc<Quorum>,
    config: Arc<BrokerConfig>,
    term: u64,
    active: Active,
    /// With every entry that has been proposed.
    head: Image,
    probes: Rc<RefCell<Probes>>,
    /// When the sessions end of brokers that had fallen silent before this election, as the last
    /// leader may have. The others' sessions begin with it.
    overdue: BTreeMap<NodeId, Instant>,
    last_token_check: Instant,
}

#[derive(Default)]
struct Probes {
    under_way: BTreeSet<NodeId>,
    refused: Vec<(NodeId, BrokerEpoch)>,
}

impl Driver {
    fn new(quorum: Rc<Quorum>, config: Arc<BrokerConfig>, term: u64) -> Self {
        let head = Image::clone(quorum.raft.node().state());
        let active = Active::new(&head, runtime::now());
        let timeout = config.broker_session_timeout;
        let silent =
            quorum.silences().into_iter().filter(|it| it.1 >= config.quorum.election_timeout);
        let session_end = |(id, silence): (NodeId, Duration)| {
            (id, runtime::now() + timeout - silence.min(timeout / 2))
        };
        let overdue = silent.map(session_end).collect();
        let last_token_check = runtime::now();
        Self {
            quorum,
            config,
            term,
            active,
            head,
            probes: Rc::default(),
            overdue,
            last_token_check,
        }
    }

    async fn run(mut self, deliveries: &mut mpsc::UnboundedReceiver<Delivery>) {
        loop {
            self.tick().await;
            let next_tick = runtime::now() + TICK;
            while runtime::now() < next_tick
                && let Some(Some((command, caller))) =
                    runtime::timeout_at(next_tick, deliveries.next()).await
            {
                self.decide(&command, caller).await;
                // Heartbeats of the quorum share this thread.
                runtime::yield_now().await;
            }
        }
    }

    fn draft(&mut self) -> Draft {
        let node = self.quorum.raft.node();
        if node.applied() == node.last() {
            // The two are equal, and this way they share their memory.
            self.head = Image::clone(node.state());
        }
        Draft::new(self.head.clone(), self.config.clone(), runtime::random_u64())
    }

    /// What cannot be proposed now is decided again at a later tick.
    async fn tick(&mut self) {
        let silences = self.quorum.silences();
        let election_timeout = self.config.quorum.election_timeout;
        self.overdue.retain(|id, _| silences.get(id).is_none_or(|&it| it >= election_timeout));
        let expired = self.overdue.extract_if(.., |_, end| *end <= runtime::now());
        let mut gone: Vec<_> = expired.map(|(id, _)| id).collect();
        for (id, epoch) in std::mem::take(&mut self.probes.borrow_mut().refused) {
            if !silences.contains_key(&id)
                && self.head.broker(id).is_some_and(|it| it.epoch == epoch)
            {
                gone.push(id);
            }
        }
        for id in gone {
            let mut draft = self.draft();
            self.active.note_unreachable(&mut draft, id);
            drop(self.propose(draft).await);
        }
        let mut draft = self.draft();
        self.active.tick(&mut draft, runtime::now());
        drop(self.propose(draft).await);
        self.tend_credentials().await;
        let mut draft = self.draft();
        self.active.balance(&mut draft);
        drop(self.propose(draft).await);
        let unlinked =
            self.head.brokers().filter(|it| !it.fenced && !silences.contains_key(&it.id));
        unlinked.for_each(|broker| self.probe(broker));
    }

    /// Gives a cluster its first credentials, and removes the tokens that have expired.
    async fn tend_credentials(&mut self) {
        let first = security::credentials::first_records(&self.head, &self.config);
        if !first.is_empty() {
            let mut draft = self.draft();
            first.into_iter().for_each(|record| draft.add(record));
            drop(self.propose(draft).await);
        }
        if runtime::now() - self.last_token_check >= self.config.tokens.expiry_check_interval {
            self.last_token_check = runtime::now();
            let mut draft = self.draft();
            credentials::remove_expired_tokens(&mut draft, runtime::wall_clock_ms());
            drop(self.propose(draft).await);
        }
    }

    /// A broker without a link whose port refuses connections is dead, not merely slow or cut off.
    fn probe(&self, broker: &Broker) {
        let endpoint = broker.endpoint(&self.config.inter_broker_listener);
        let Some(endpoint) = endpoint.or(broker.endpoints.first()).cloned() else { return };
        let (id, epoch, probes) = (broker.id, broker.epoch, self.probes.clone());
        if !probes.borrow_mut().under_way.insert(id) {
            return;
        }
        runtime::spawn(async move {
            let connecting = async {
                Socket::connect(runtime::resolve(&endpoint.host, endpoint.port).await?).await
            };
            let outcome = runtime::timeout(PROBE_PATIENCE, connecting).await;
            let probes = &mut *probes.borrow_mut();
            probes.under_way.remove(&id);
            if matches!(outcome, Some(Err(error)) if error.kind() == ErrorKind::ConnectionRefused) {
                probes.refused.push((id, epoch));
            }
        });
    }

    async fn decide(&mut self, command: &[u8], mut caller: oneshot::Sender<Reply>) {
        let command: Command = match decode(command) {
            Ok(command) => command,
            Err(error) => return drop(caller.send(error.into())),
        };
        let mut draft = self.draft();
        let answer = encode(&self.active.decide(&mut draft, command, runtime::now()));
        let proposed = match self.propose(draft).await {
            Ok(proposed) => proposed,
            Err(reply) => return drop(caller.send(reply)),
        };
        let (quorum, term) = (self.quorum.clone(), self.term);
        let entry = proposed.unwrap_or_else(|| quorum.raft.node().last());
        runtime::spawn(async move {
            let settling = async {
                if proposed.is_none() && !quorum.raft.confirm_lead(term).await {
                    return Reply::NotLeader;
                }
                quorum.reply_when_settled(entry, answer).await
            };
            let abandoned = async {
                caller.cancellation().await;
                Reply::Unknown
            };
            let reply = first(settling, abandoned).await;
            drop(caller.send(reply));
        });
    }

    /// The entry that holds the draft's records, if it has any.
    async fn propose(&mut self, draft: Draft) -> Result<Option<Position>, Reply> {
        let (raft, image) = (&self.quorum.raft, draft.image().clone());
        let is_in_office = || raft.node().active_term() == Some(self.term);
        let records = draft.into_records();
        if records.is_empty() {
            return if is_in_office() { Ok(None) } else { Err(Reply::NotLeader) };
        }
        let growth =
            if records.iter().all(Record::is_upkeep) { Growth::AddsNothing } else { Growth::Adds };
        let data = encode_records(records);
        // What adds to the metadata must leave room for a broker to start on a full disk.
        let spare_bytes = if growth == Growth::Adds { image.failover_bytes() } else { 0 };
        raft.make_room(data.len() + spare_bytes, growth).await.map_err(refusal_reply)?;
        let entry = is_in_office().then(|| raft.update(|node| node.propose(data)));
        let entry = entry.flatten().ok_or(Reply::NotLeader)?;
        self.head = image;
        Ok(Some(entry))
    }
}

fn refusal_reply(refusal: Refusal) -> Reply {
    tracing::warn!("A change of metadata was refused. {refusal}");
    let code = match refusal {
        Refusal::DiskFull => ResponseError::KafkaStorageError,
        Refusal::TooLarge => ResponseError::PolicyViolation,
    };
    ApiError::new(code, refusal.to_string()).into()
}
