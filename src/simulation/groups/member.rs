//! What a member does under both protocols: it takes partitions, commits, and leaves or vanishes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use harness::classic::{ClassicMember, subscription};
use harness::groups::Event;
use harness::requests::text;
use kafka_protocol::ResponseError::{
    FencedInstanceId, GroupIdNotFound, IllegalGeneration, RebalanceInProgress, StaleMemberEpoch,
    UnknownMemberId,
};
use kafka_protocol::protocol::StrBytes;

use super::{
    GROUP, Group, Phase, REBALANCE_TIMEOUT_MS, SESSION_TIMEOUT_MS, classic, consumer, look_up,
    partition, refusal,
};
use crate::runtime::{self, sleep};
use crate::simulation::admin::PERMANENT_TOPIC;
use crate::simulation::connection::{Break, Connection};
use crate::simulation::plan::{one_in, pick, up_to_ms};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Classic,
    Consumer,
}

pub struct Member<'a> {
    pub group: &'a Group,
    protocol: Protocol,
    pub name: String,
    pub id: StrBytes,
    pub instance_id: Option<StrBytes>,
    /// Its generation or epoch, once it has joined.
    pub epoch: Option<i32>,
    pub held: BTreeSet<i32>,
    /// It has a new partition or a new connection, and so looks up its offsets.
    is_unsure: bool,
    retires: Instant,
}

impl<'a> Member<'a> {
    pub fn new(group: &'a Group, protocol: Protocol, instance_id: Option<&str>) -> Self {
        let name = format!("member-{}", group.next_number());
        tracing::info!("{name} starts: {protocol:?}, as {instance_id:?}");
        Self {
            group,
            protocol,
            id: text(if protocol == Protocol::Consumer { &name } else { "" }),
            name,
            instance_id: instance_id.map(text),
            epoch: None,
            held: BTreeSet::new(),
            is_unsure: true,
            retires: runtime::now() + up_to_ms(pick(&[2000, 12_000])),
        }
    }

    pub async fn live(mut self) {
        let stage = &self.group.stage;
        Connection::keep_trying(stage, async || self.attend().await).await;
        self.keep_only(&BTreeSet::new());
    }

    /// Commits are the same under both protocols.
    pub fn requests(&self) -> ClassicMember {
        ClassicMember {
            id: self.id.clone(),
            instance_id: self.instance_id.clone(),
            generation: self.epoch.unwrap_or(-1),
            metadata: subscription(&[PERMANENT_TOPIC]),
            session_timeout_ms: SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: REBALANCE_TIMEOUT_MS,
            ..ClassicMember::of(GROUP)
        }
    }

    fn is_done(&self) -> bool {
        match self.group.phase.get() {
            Phase::Churn => runtime::now() > self.retires,
            Phase::Calm => false,
            Phase::Over => true,
        }
    }

    async fn attend(&mut self) -> Result<(), Break> {
        if self.is_done() {
            return Ok(());
        }
        let connection = &mut self.group.connect().await?;
        self.is_unsure = true;
        while !self.is_done() {
            match self.protocol {
                Protocol::Classic => classic::keep_up(self, connection).await?,
                Protocol::Consumer => {
                    let repeats_all = self.is_unsure;
                    consumer::keep_up(self, connection, repeats_all).await?;
                }
            }
            if self.is_unsure && !self.held.is_empty() {
                let offsets = look_up(connection).await?;
                for &index in &self.held {
                    let offset = offsets.get(&partition(index)).copied().unwrap_or(0);
                    self.note(index, Event::Resumed(offset));
                }
            }
            self.is_unsure = false;
            self.commit_one(connection, &self.held).await?;
            sleep(SHORTEST_PAUSE + up_to_ms(400)).await;
        }
        if one_in(3) {
            return Ok(());
        }
        self.keep_only(&BTreeSet::new());
        match self.protocol {
            Protocol::Classic => classic::leave(self, connection).await,
            Protocol::Consumer => consumer::leave(self, connection).await,
        }
    }

    pub async fn commit_one(
        &self,
        connection: &mut Connection,
        among: &BTreeSet<i32>,
    ) -> Result<(), Break> {
        if among.is_empty() {
            return Ok(());
        }
        let (index, offset) = (*pick(&Vec::from_iter(among)), self.group.next_number());
        let request = self.requests().commit(PERMANENT_TOPIC, [(index, offset)]);
        self.note(index, Event::Committing(offset));
        let error_code = connection.call(9, &request).await?.topics[0].partitions[0].error_code;
        let expected = [
            FencedInstanceId,
            GroupIdNotFound,
            IllegalGeneration,
            RebalanceInProgress,
            StaleMemberEpoch,
            UnknownMemberId,
        ];
        if refusal(connection, error_code, &expected, "OffsetCommit")?.is_none() {
            self.note(index, Event::Committed);
        }
        Ok(())
    }

    /// Releases what is not assigned, and takes what is new.
    pub fn keep_only(&mut self, assigned: &BTreeSet<i32>) {
        self.held.difference(assigned).for_each(|&index| self.note(index, Event::Released));
        assigned.difference(&self.held).for_each(|&index| self.note(index, Event::Assigned));
        self.is_unsure |= !assigned.is_subset(&self.held);
        self.held.clone_from(assigned);
    }

    /// It has to join again.
    pub fn drop_out(&mut self) {
        self.keep_only(&BTreeSet::new());
        self.epoch = None;
    }

    fn note(&self, index: i32, event: Event) {
        tracing::info!("{} at epoch {:?}, partition {index}: {event:?}", self.name, self.epoch);
        let noted = self.group.history.borrow_mut().note(&self.name, &partition(index), event);
        noted.expect("a member knows what it holds");
    }
}
