//! The active controller. It exists only on the leader of the quorum.
//!
//! All that it keeps beside the image is when each broker was last heard and what clients have used of
//! their mutation rates, so nothing of worth is lost with it, and nothing goes wrong if the records
//! of a decision are never committed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;

use super::announcements::announce;
use super::balancing::Balancer;
use super::brokers::{self, Registration, Sender};
use super::command::{Answer, Command, Wish};
use super::create_partitions::create_partitions;
use super::create_topics::create_topics;
use super::credentials;
use super::delete_topics::delete_topics;
use super::draft::invalid_request;
use super::quotas::{self, Mutator};
use super::settings::alter_settings;
use super::submission::{decode, encode};
use super::{Draft, acls, elections, producer_ids, reassignment, replicas};
use crate::metadata::{Image, QuotaKind};
use crate::protocol::ApiError;
use crate::quota::{Identity, Ledger};
use crate::types::{BrokerEpoch, NodeId};

/// Of a longer gap between two calls only this much counts against the brokers: while the
/// controller was held up, their heartbeats were waiting for it.
const LONGEST_STEP: Duration = Duration::from_millis(500);

pub struct Active {
    last_call: Instant,
    mutation_rates: Ledger,
    /// How long this controller has been listening.
    clock: Duration,
    /// By `clock`. A broker with no entry counts as dead, and one with `None` has only the session
    /// that this controller granted it on taking office.
    last_heard: BTreeMap<NodeId, Option<Duration>>,
    last_rebalance: Duration,
    balancer: Balancer,
}

impl Active {
    /// Every unfenced broker gets a whole session in which to find the new controller.
    pub fn new(image: &Image, now: Instant) -> Self {
        let unfenced = image.brokers().filter(|broker| !broker.fenced);
        Self {
            last_call: now,
            mutation_rates: Ledger::default(),
            clock: Duration::ZERO,
            last_heard: unfenced.map(|broker| (broker.id, None)).collect(),
            last_rebalance: Duration::ZERO,
            balancer: Balancer::default(),
        }
    }

    pub fn decide(&mut self, draft: &mut Draft, command: Command, now: Instant) -> Answer {
        self.advance_clock(now);
        // A leader logs the changes of its own ISR.
        let before = (!matches!(command, Command::AlterIsr { .. })).then(|| draft.image().clone());
        let answer = self.run(draft, command).unwrap_or_else(|error| Answer::Refused { error });
        before.inspect(|before| announce(before, draft));
        answer
    }

    /// Fences silent brokers and returns leaders to their places. Due at least twice a second.
    pub fn tick(&mut self, draft: &mut Draft, now: Instant) {
        self.advance_clock(now);
        let before = draft.image().clone();
        let timeout = draft.config().broker_session_timeout;
        // A broker in this very process is only busy, and if it is alone nobody could take over.
        let is_alone_here = |id| id == draft.config().node_id && draft.image().brokers().len() == 1;
        self.last_heard.retain(|&id, heard| {
            self.clock - heard.unwrap_or_default() < timeout || is_alone_here(id)
        });
        let unfenced = draft.image().brokers().filter(|broker| !broker.fenced);
        let silent: Vec<_> =
            unfenced.map(|it| it.id).filter(|id| !self.last_heard.contains_key(id)).collect();
        brokers::fence(draft, &silent);

        let config = draft.config();
        let is_due = self.clock - self.last_rebalance >= config.leader_imbalance_check_interval;
        if config.auto_leader_rebalance && is_due {
            self.last_rebalance = self.clock;
            elections::return_to_preferred(draft, |_| true);
        }
        announce(&before, draft);
    }

    /// Follows each tick, in a draft of its own: a full disk may refuse it, and not a fencing.
    pub fn balance(&mut self, draft: &mut Draft) {
        let before = draft.image().clone();
        self.balancer.tick(draft, self.clock);
        announce(&before, draft);
    }

    /// The broker's process is known to be gone, so there is no need to wait out its session.
    pub fn note_unreachable(&mut self, draft: &mut Draft, id: NodeId) {
        let before = draft.image().clone();
        self.end_session(draft, id);
        announce(&before, draft);
    }

    fn end_session(&mut self, draft: &mut Draft, id: NodeId) {
        self.last_heard.remove(&id);
        brokers::fence(draft, &[id]);
    }

    fn advance_clock(&mut self, now: Instant) {
        self.clock += now.saturating_duration_since(self.last_call).min(LONGEST_STEP);
        self.last_call = now;
    }

    fn run(&mut self, draft: &mut Draft, command: Command) -> Result<Answer, ApiError> {
        Ok(match command {
            Command::Register { registration, replaces } => {
                self.register(draft, registration, replaces)?
            }
            Command::Heartbeat { sender, wish } => self.hear(draft, sender, wish)?,
            Command::Unregister { id } => {
                brokers::unregister(draft, id)?;
                Answer::Done
            }
            Command::AlterIsr { sender, changes } => {
                sender.find(draft.image())?;
                replicas::alter_isr(draft, sender.id, &changes);
                Answer::Done
            }
            Command::ReportOffline { sender, partitions } => {
                sender.find(draft.image())?;
                replicas::report_offline(draft, sender.id, &partitions);
                Answer::Done
            }
            Command::ReportRoom { sender, is_low } => {
                sender.find(draft.image())?;
                brokers::report_room(draft, sender.id, is_low);
                Answer::Done
            }
            Command::RebuildReplica { sender, partition } => {
                sender.find(draft.image())?;
                replicas::rebuild(draft, sender.id, partition)?;
                Answer::Done
            }
            Command::CreateTopics { request } => {
                Answer::TopicsCreated { outcomes: create_topics(draft, &request)? }
            }
            Command::CreatePartitions { request } => {
                Answer::PartitionsCreated { outcomes: create_partitions(draft, &request)? }
            }
            Command::DeleteTopics { topics } => {
                Answer::TopicsDeleted { outcomes: delete_topics(draft, &topics)? }
            }
            Command::AlterSettings { changes, validate_only } => {
                Answer::SettingsAltered { outcomes: alter_settings(draft, changes, validate_only) }
            }
            Command::AlterCredentials { changes } => {
                Answer::CredentialsAltered { outcomes: credentials::alter(draft, changes) }
            }
            Command::CreateToken { token, lifetime_ms } => Answer::TokenCreated {
                token: credentials::create_token(draft, token, lifetime_ms)?,
            },
            Command::RenewToken { plea } => {
                Answer::TokenExpires { expiry_ms: credentials::renew_token(draft, &plea)? }
            }
            Command::ExpireToken { plea } => {
                Answer::TokenExpires { expiry_ms: credentials::expire_token(draft, &plea)? }
            }
            Command::AlterQuotas { changes } => {
                quotas::alter(draft, changes);
                Answer::Done
            }
            Command::Metered { mutator, command } => self.meter(draft, &mutator, &command)?,
            Command::CreateAcls { acls } => acls::create(draft, acls).map(|()| Answer::Done)?,
            Command::DeleteAcls { filters } => {
                Answer::AclsDeleted { matches: acls::delete(draft, &filters)? }
            }
            Command::ReserveProducerIds => {
                let block = producer_ids::reserve_block(draft);
                Answer::ProducerIds { first: block.start, end: block.end }
            }
            Command::ElectLeaders { election, partitions } => Answer::PartitionsChanged {
                outcomes: elections::elect_leaders(draft, election, partitions),
            },
            Command::Reassign { targets, may_change_replication_factor } => {
                let outcomes =
                    reassignment::reassign(draft, &targets, may_change_replication_factor);
                Answer::PartitionsChanged { outcomes }
            }
        })
    }

    fn meter(
        &mut self,
        draft: &mut Draft,
        Mutator { user, client_id, can_be_refused }: &Mutator,
        command: &[u8],
    ) -> Result<Answer, ApiError> {
        let command = match decode(command)? {
            Command::Metered { .. } => return Err(invalid_request("A command is metered once.")),
            command => command,
        };
        let (identity, now) = (Identity { user, client_id }, self.last_call);
        let (table, windows) = (draft.image().quotas(), draft.config().quotas.mutation_windows);
        let share =
            self.mutation_rates.of_client(table, QuotaKind::Mutations, identity, windows, now);
        let refusing = share.as_ref().filter(|_| *can_be_refused);
        draft.mutations.allowed = refusing.map(|share| -share.charge(0.0, now));
        let answer = encode(&self.run(draft, command)?).into();
        let pause = share.map(|share| share.charge_and_pause(draft.mutations.count, now));
        // A client that can be refused learns of its debt only then, as in Kafka.
        let pause = pause.filter(|_| draft.mutations.has_refused || !can_be_refused);
        let pause_ms = pause.unwrap_or_default().as_nanos().div_ceil(1_000_000) as u64;
        Ok(Answer::Metered { answer, pause_ms })
    }

    fn register(
        &mut self,
        draft: &mut Draft,
        registration: Registration,
        replaces: Option<BrokerEpoch>,
    ) -> Result<Answer, ApiError> {
        let id = registration.id;
        if let Some(holder) = draft.image().broker(id) {
            if (holder.raft_id, holder.run_id) == (registration.raft_id, registration.run_id) {
                return Ok(Answer::Registered { epoch: holder.epoch });
            }
            // With the same Raft id it has the lock on the same directory: the holder is dead.
            if holder.raft_id != registration.raft_id
                && let Some(heard) = self.last_heard.get(&id)
            {
                // The session that a new controller grants is no sign of life: the newcomer asks again.
                return Err(match heard {
                    None => ResponseError::RequestTimedOut.into(),
                    Some(_) => brokers::duplicate(holder),
                });
            }
        }
        let epoch = draft.image().last_registration(id).map(|last| last.epoch);
        if replaces != epoch {
            return Ok(Answer::MustReplace { epoch });
        }
        self.last_heard.insert(id, Some(self.clock));
        Ok(Answer::Registered { epoch: brokers::register(draft, registration) })
    }

    fn hear(&mut self, draft: &mut Draft, sender: Sender, wish: Wish) -> Result<Answer, ApiError> {
        let fencings = sender.find(draft.image())?.fencings;
        self.last_heard.insert(sender.id, Some(self.clock));
        match wish {
            Wish::Serve { fencings_seen } if fencings_seen == Some(fencings) => {
                brokers::unfence(draft, sender.id);
            }
            Wish::Serve { .. } => {}
            Wish::HandOver => brokers::begin_shutdown(draft, sender.id),
            Wish::Stop => {
                brokers::begin_shutdown(draft, sender.id);
                self.end_session(draft, sender.id);
            }
        }
        Ok(Answer::Heard {
            fenced: sender.find(draft.image())?.fenced,
            session_timeout_ms: draft.config().broker_session_timeout.as_millis() as u64,
        })
    }
}
