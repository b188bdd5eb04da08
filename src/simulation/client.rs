//! Finds leaders and coordinators, and asks again after each error that clients retry.

use std::collections::BTreeMap;
use std::rc::Rc;

use harness::requests::text;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::FindCoordinatorRequest;
use kafka_protocol::protocol::Request;

use super::connection::Connection;
use super::history::{Invariant, Violation};
use super::plan::{between, up_to_ms};
use super::stage::Stage;
use crate::runtime::sleep;
use crate::types::{NodeId, PartitionId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Leader(PartitionId),
    GroupCoordinator(&'static str),
    TransactionCoordinator(&'static str),
}

/// Why a transaction cannot go on.
pub enum Stop {
    /// By a successor or a timeout.
    Fenced(ResponseError),
    Violation(Violation),
}

impl Stop {
    pub fn into_violation(self) -> Violation {
        match self {
            Self::Fenced(error) => Invariant::NoFalseAlarm.broken(error),
            Self::Violation(violation) => violation,
        }
    }
}

pub struct Client {
    stage: Rc<Stage>,
    connections: BTreeMap<NodeId, Connection>,
    coordinators: BTreeMap<Target, NodeId>,
    /// A request has gone unanswered, and may yet arrive.
    pub has_stray_request: bool,
}

impl Client {
    pub fn new(stage: &Rc<Stage>) -> Self {
        let (connections, coordinators, has_stray_request) = Default::default();
        Self { stage: stage.clone(), connections, coordinators, has_stray_request }
    }

    pub async fn call<R: Request>(
        &mut self,
        broker: NodeId,
        version: i16,
        request: &R,
    ) -> Option<R::Response> {
        let mut connection = match self.connections.remove(&broker) {
            Some(connection) => connection,
            None => Connection::open(&self.stage, Some(broker)).await.ok()?,
        };
        let reply = connection.call(version, request).await.ok();
        self.has_stray_request |= reply.is_none();
        self.connections.extend(reply.is_some().then_some((broker, connection)));
        reply
    }

    pub async fn locate(&mut self, target: Target) -> Option<NodeId> {
        let (key_type, key) = match target {
            Target::Leader(id) => return Some(self.stage.history.borrow().leader(id)?.1),
            _ if self.coordinators.contains_key(&target) => {
                return Some(self.coordinators[&target]);
            }
            Target::GroupCoordinator(id) => (0, id),
            Target::TransactionCoordinator(id) => (1, id),
        };
        let request = FindCoordinatorRequest::default().with_key_type(key_type).with_key(text(key));
        let anyone = NodeId(between(0..=self.stage.brokers.len() - 1) as i32);
        let reply = self.call(anyone, 3, &request).await.filter(|reply| reply.error_code == 0)?;
        Some(*self.coordinators.entry(target).or_insert(NodeId(reply.node_id.0)))
    }

    /// One attempt.
    pub async fn call_on<R: Request>(
        &mut self,
        target: Target,
        version: i16,
        request: &R,
    ) -> Option<R::Response> {
        let broker = self.locate(target).await?;
        self.call(broker, version, request).await
    }

    pub fn forget(&mut self, coordinator: Target) {
        self.coordinators.remove(&coordinator);
    }

    /// Returns a reply without an error.
    pub async fn ask<R: Request>(
        &mut self,
        target: Target,
        version: i16,
        request: &R,
        error_code: impl Fn(&R::Response) -> i16,
    ) -> Result<R::Response, Stop> {
        let mut longest_pause_ms = 10;
        loop {
            let reply = self.call_on(target, version, request).await;
            let error = reply.as_ref().map_or(Some(NetworkException), |reply| {
                ResponseError::try_from_code(error_code(reply))
            });
            let Some(error) = error else { return Ok(reply.expect("it has no error")) };
            tracing::info!("API {} for {target:?} got {error:?}", R::KEY);
            match error {
                ConcurrentTransactions | UnstableOffsetCommit | CoordinatorLoadInProgress => {}
                ProducerFenced | InvalidProducerEpoch | InvalidTxnState | TransactionAbortable => {
                    return Err(Stop::Fenced(error));
                }
                _ if error.is_retriable() => self.forget(target),
                _ => {
                    let what = format!("API {} for {target:?} got {error:?}", R::KEY);
                    return Err(Stop::Violation(Invariant::NoFalseAlarm.broken(what)));
                }
            }
            sleep(up_to_ms(longest_pause_ms)).await;
            longest_pause_ms = (4 * longest_pause_ms).min(600);
        }
    }
}
