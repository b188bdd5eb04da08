//! A consumer group whose members come and go, under either protocol or both at once.
//!
//! Members fetch no records. Each commit is a number that no other has, so that a look-up tells
//! which commit it has found.

mod classic;
mod consumer;
mod member;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use harness::groups::{Breach, GroupHistory, Partition, offset_fetch, offsets_in};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FindCoordinatorRequest;

use self::member::{Member, Protocol};
use super::admin::PERMANENT_TOPIC;
use super::connection::{Break, Connection};
use super::history::{Invariant, Violation};
use super::plan::{between, one_in, pick, up_to_ms};
use super::stage::{PATIENCE, Stage, Trouble, eventually};
use crate::runtime::{sleep, spawn, timeout};
use crate::types::{NodeId, PartitionId, TopicId};

const GROUP: &str = "billing";
const OFFSETS_TOPIC: &str = "__consumer_offsets";
const SESSION_TIMEOUT_MS: i32 = 1000;
/// Shorter than a client waits for a reply.
const REBALANCE_TIMEOUT_MS: i32 = 900;

/// For every broker.
pub const SETTINGS: [(&str, &str); 8] = [
    ("offsets.topic.num.partitions", "1"),
    ("group.initial.rebalance.delay.ms", "100"),
    ("group.min.session.timeout.ms", "1000"),
    ("group.consumer.assignment.interval.ms", "100"),
    ("group.consumer.heartbeat.interval.ms", "300"),
    ("group.consumer.min.heartbeat.interval.ms", "300"),
    ("group.consumer.session.timeout.ms", "1000"),
    ("group.consumer.min.session.timeout.ms", "1000"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Churn,
    Calm,
    Over,
}

pub struct Group {
    stage: Rc<Stage>,
    protocols: &'static [Protocol],
    history: RefCell<GroupHistory>,
    phase: Cell<Phase>,
    /// For the names of members and the offsets that they commit.
    last_number: Cell<i64>,
    first_partitions: Vec<Partition>,
}

impl Group {
    /// The permanent topic must exist.
    pub fn start(stage: &Rc<Stage>) -> Rc<Self> {
        use Protocol::{Classic, Consumer};
        let group = Rc::new(Self {
            stage: stage.clone(),
            protocols: pick(&[&[Classic][..], &[Consumer], &[Classic, Consumer]]),
            history: RefCell::default(),
            phase: Cell::new(Phase::Churn),
            last_number: Cell::default(),
            first_partitions: partitions(stage),
        });
        for seat in 0..between(2..=3) {
            spawn(group.clone().keep_seat_filled(one_in(3).then(|| format!("instance-{seat}"))));
        }
        group
    }

    async fn keep_seat_filled(self: Rc<Self>, instance_id: Option<String>) {
        while self.phase.get() != Phase::Over {
            Member::new(&self, pick(self.protocols), instance_id.as_deref()).live().await;
            sleep(up_to_ms(pick(&[100, 1500]))).await;
        }
    }

    /// Once the cluster is healthy: every partition must get one owner, who can commit.
    pub async fn finish(&self) -> Result<(), Violation> {
        self.phase.set(Phase::Calm);
        // A classic leader assigns what it knows of, and these members do not watch for more.
        let wanted = match self.protocols {
            [Protocol::Consumer] => partitions(&self.stage),
            _ => self.first_partitions.clone(),
        };
        self.audit().await?;
        let start = self.history.borrow().now();
        let settled = eventually("the rebalance", || {
            let history = self.history.borrow();
            wanted
                .iter()
                .all(|it| history.has_one_holder(it) && history.committed(it, start).is_some())
        })
        .await;
        self.phase.set(Phase::Over);
        self.history.borrow().check().map_err(|breach| match breach {
            Breach::TwoOwners(what) => Invariant::OneOwner.broken(what),
            Breach::CommitLost(what) => Invariant::CommitsKept.broken(what),
        })?;
        settled
    }

    async fn audit(&self) -> Result<(), Violation> {
        let auditing = Connection::keep_trying(&self.stage, async || {
            let begun = self.history.borrow().now();
            let offsets = look_up(&mut self.connect().await?).await?;
            for partition in partitions(&self.stage) {
                let offset = offsets.get(&partition).copied().unwrap_or(0);
                self.history.borrow_mut().note_look_up(&partition, begun, offset);
            }
            Ok(())
        });
        let audited = timeout(PATIENCE, auditing).await;
        audited.ok_or_else(|| Invariant::Converges.broken("the group has no coordinator"))
    }

    /// As in the Java client, a leader from before the newest that is known is not used. So no
    /// member goes back to a deposed coordinator.
    async fn connect(&self) -> Result<Connection, Break> {
        let mut connection = Connection::open(&self.stage, None).await?;
        let request = FindCoordinatorRequest::default().with_key(GROUP.into());
        let found = connection.call(3, &request).await?;
        refusal(&connection, found.error_code, &[], "FindCoordinator")?;
        let mut connection = Connection::open(&self.stage, Some(NodeId(found.node_id.0))).await?;
        let topics = connection.metadata(&self.stage).await?.topics;
        let offsets =
            topics.iter().find(|it| it.name.as_ref().is_some_and(|it| it.0 == *OFFSETS_TOPIC));
        let leader = offsets.and_then(|topic| {
            self.stage
                .history
                .borrow()
                .leader(PartitionId { topic: TopicId(topic.topic_id), index: 0 })
        });
        let is_newest = leader.is_some_and(|(_, leader)| leader == connection.broker);
        if is_newest { Ok(connection) } else { Err(Break::Reconnect) }
    }

    fn next_number(&self) -> i64 {
        self.last_number.update(|number| number + 1);
        self.last_number.get()
    }
}

fn topic(stage: &Stage) -> (TopicId, i32) {
    let history = stage.history.borrow();
    let found = history.topics.iter().find(|(_, topic)| topic.name == PERMANENT_TOPIC);
    found.map(|(&id, topic)| (id, topic.partitions)).expect("it is never deleted")
}

fn partition(index: i32) -> Partition {
    (PERMANENT_TOPIC.into(), index)
}

fn partitions(stage: &Stage) -> Vec<Partition> {
    (0..topic(stage).1).map(partition).collect()
}

async fn look_up(connection: &mut Connection) -> Result<BTreeMap<Partition, i64>, Break> {
    let offsets = offsets_in(connection.call(8, &offset_fetch(GROUP)).await?);
    refusal(connection, offsets.as_ref().err().copied().unwrap_or(0), &[], "OffsetFetch")?;
    Ok(offsets.expect("there was no error"))
}

/// Returns the error if it is one that the caller expects.
fn refusal(
    connection: &Connection,
    error_code: i16,
    expected: &[ResponseError],
    what: &str,
) -> Result<Option<ResponseError>, Break> {
    match ResponseError::try_from_code(error_code) {
        Some(error) if expected.contains(&error) => Ok(Some(error)),
        Some(ResponseError::NotCoordinator | ResponseError::CoordinatorNotAvailable) => {
            Err(Break::Reconnect)
        }
        _ => connection.check(error_code, Trouble::Full, what).map(|()| None),
    }
}
