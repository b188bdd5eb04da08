//! Creates, enlarges and deletes topics, and checks that the metadata is as the replies said.

use std::collections::BTreeMap;
use std::rc::Rc;

use harness::requests::{creatable, create_topics, topic_name};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{CreatePartitionsRequest, DeleteTopicsRequest};

use super::connection::{Break, Connection};
use super::history::{Invariant, Topic};
use super::plan::{Plan, between, one_in, pick, up_to_ms};
use super::stage::{Stage, Trouble};

use crate::runtime::sleep;
use crate::types::TopicId;

/// Never deleted, so that a request may give its name instead of its id.
pub const PERMANENT_TOPIC: &str = "payments";
const TOPICS: [&str; 3] = [PERMANENT_TOPIC, "orders", "orders-1"];
const MAX_PARTITIONS: i32 = 4;

#[derive(Clone, Copy, Debug)]
enum Change {
    Create { name: &'static str, partitions: i32 },
    Enlarge { id: TopicId, partitions: i32 },
    Delete { id: TopicId },
}

/// The id and partition count of each topic.
type Listing = BTreeMap<String, (TopicId, i32)>;

struct Admin {
    stage: Rc<Stage>,
    expected: Listing,
    /// Asked for again and again until the metadata shows it.
    pending: Option<Change>,
    acknowledged: bool,
    /// In a cluster, a request that went unanswered may yet arrive. It must not revive a topic.
    unanswered: usize,
}

pub async fn run(stage: Rc<Stage>) {
    let mut admin = Admin {
        stage: stage.clone(),
        expected: Listing::new(),
        pending: None,
        acknowledged: false,
        unanswered: 0,
    };
    Connection::keep_using(&stage, async |connection| admin.work(connection).await).await;
}

impl Admin {
    async fn work(&mut self, connection: &mut Connection) -> Result<(), Break> {
        if self.stage.is_cluster() {
            return self.work_in_cluster(connection).await;
        }
        loop {
            self.compare(list(&self.stage, connection).await?)?;
            while self.pending.is_none() {
                if !self.expected.is_empty() {
                    self.stage.pause(40).await;
                }
                self.pending = self.choose();
                if self.stage.settling.get() {
                    self.compare(list(&self.stage, connection).await?)?;
                }
            }
            let change = self.pending.expect("one was chosen");
            let error_code = self.ask(connection, change).await?;
            // Deleting is the cure for a full disk.
            let deletes = matches!(change, Change::Delete { .. });
            let excuse = if deletes { Trouble::Failing } else { Trouble::Full };
            connection.check(error_code, excuse, format!("{change:?}"))?;
            self.acknowledged = true;
        }
    }

    /// Only the broker that has answered is bound to show a change.
    async fn work_in_cluster(&mut self, connection: &mut Connection) -> Result<(), Break> {
        use ResponseError::{
            InvalidPartitions, InvalidReplicationFactor, TopicAlreadyExists, UnknownTopicId,
        };
        while self.pending.is_none() {
            sleep(up_to_ms(if self.expected.is_empty() { 0 } else { 3000 })).await;
            self.pending = self.choose();
        }
        let change = self.pending.expect("one was chosen");
        self.unanswered += 1;
        let error_code = self.ask(connection, change).await?;
        match (ResponseError::try_from_code(error_code), change) {
            (Some(TopicAlreadyExists), Change::Create { .. })
            | (Some(InvalidPartitions), Change::Enlarge { .. })
            | (Some(UnknownTopicId), Change::Delete { .. })
                if self.unanswered > 1 || self.acknowledged => {}
            (Some(InvalidReplicationFactor), _) => return Err(Break::Reconnect),
            _ => connection.check(error_code, Trouble::Full, format!("{change:?}"))?,
        }
        self.unanswered -= 1;
        self.acknowledged = true;
        self.compare(list(&self.stage, connection).await?)?;
        Err(Break::Reconnect)
    }

    fn choose(&mut self) -> Option<Change> {
        let Stage { plan, settling, batches_left, unfinished, history, .. } = &*self.stage;
        let first = self.expected.is_empty();
        if !first && (plan.chatty || settling.get() || batches_left.get() == 0) {
            return None;
        }
        let name = if first { PERMANENT_TOPIC } else { pick(&TOPICS) };
        let change = match self.expected.get(name) {
            None => Change::Create {
                name,
                partitions: match plan {
                    Plan { chatty: true, .. } => 1,
                    Plan { shard_interval_ms: 0, .. } => between(1..=3) as i32,
                    // A shard passes a partition on only if it has another.
                    _ => 3,
                },
            },
            Some(&(id, _)) if name != PERMANENT_TOPIC && self.unanswered == 0 && one_in(2) => {
                history.borrow_mut().topics.get_mut(&id)?.doomed = true;
                Change::Delete { id }
            }
            Some(&(_, MAX_PARTITIONS)) => return None,
            Some(&(id, partitions)) => Change::Enlarge { id, partitions: partitions + 1 },
        };
        tracing::info!("the admin wants {change:?}");
        unfinished.update(|count| count + 1);
        Some(change)
    }

    /// Returns the error code.
    async fn ask(&self, connection: &mut Connection, change: Change) -> Result<i16, Break> {
        Ok(match change {
            Change::Create { name, partitions } => {
                let mut topic = creatable(name, partitions, &self.stage.plan.topic_settings());
                if let Some(shape) = &self.stage.plan.cluster {
                    topic.replication_factor = shape.draw_replica_count() as i16;
                }
                connection.call(7, &create_topics([topic])).await?.topics[0].error_code
            }
            Change::Enlarge { id, partitions } => {
                let topic = CreatePartitionsTopic::default()
                    .with_name(topic_name(self.stage.history.borrow().topics[&id].name))
                    .with_count(partitions)
                    .with_assignments(None);
                let request = CreatePartitionsRequest::default().with_topics(vec![topic]);
                connection.call(3, &request.with_timeout_ms(i32::MAX)).await?.results[0].error_code
            }
            Change::Delete { id } => {
                let topic = DeleteTopicState::default().with_topic_id(id.0);
                let request = DeleteTopicsRequest::default().with_topics(vec![topic]);
                connection.call(6, &request.with_timeout_ms(i32::MAX)).await?.responses[0]
                    .error_code
            }
        })
    }

    fn compare(&mut self, listing: Listing) -> Result<(), Break> {
        if listing == self.expected && !self.acknowledged {
            return Ok(());
        }
        let topics = &mut self.stage.history.borrow_mut().topics;
        match self.pending {
            Some(Change::Create { name, partitions }) => {
                let id = listing.get(name).map_or(TopicId::default(), |topic| topic.0);
                if topics.insert(id, Topic { name, partitions, doomed: false }).is_none() {
                    self.expected.insert(name.into(), (id, partitions));
                }
            }
            Some(Change::Enlarge { id, partitions }) => {
                topics.entry(id).and_modify(|topic| topic.partitions = partitions);
                self.expected.insert(topics[&id].name.into(), (id, partitions));
            }
            Some(Change::Delete { id }) => self.expected.retain(|_, topic| topic.0 != id),
            None => {}
        }
        if listing != self.expected {
            let what = format!("the broker lists {listing:?}, and not {:?}", self.expected);
            return Err(Invariant::TopicsKept.broken(what).into());
        }
        (self.pending, self.acknowledged) = (None, false);
        self.stage.unfinished.update(|count| count - 1);
        Ok(())
    }
}

pub async fn list(stage: &Stage, connection: &mut Connection) -> Result<Listing, Break> {
    let reply = connection.metadata(stage).await?;
    let topics = reply.topics.into_iter().map(|topic| {
        let name = topic.name.expect("a listed topic has a name").to_string();
        (name, (TopicId(topic.topic_id), topic.partitions.len() as i32))
    });
    Ok(topics.filter(|(name, _)| !is_guest(name)).collect())
}

pub fn is_guest(topic: &str) -> bool {
    !TOPICS.contains(&topic)
}
