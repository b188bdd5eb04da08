//! Asking the leader for something, from any member.

use std::rc::Rc;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use futures::channel::oneshot;
use futures::future::pending;
use kafka_protocol::ResponseError;

use super::Quorum;
use super::links::Link;
use super::seats::VoterKey;
use crate::protocol::ApiError;
use crate::raft::{Fate, Position, RaftId, encode};
use crate::runtime::{self, first};
use crate::types::limits::{CONTROLLER_CALL_TIMEOUT_MS, CONTROLLER_SEARCH_TIMEOUT_MS};

pub const CALL_TIMEOUT: Duration = Duration::from_millis(CONTROLLER_CALL_TIMEOUT_MS);
const PAUSE_BEFORE_REPEAT: Duration = Duration::from_millis(20);

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub enum Call {
    /// For the index of all that was committed before the call.
    Barrier,
    /// For the active controller, which alone can read it.
    Command {
        command: Vec<u8>,
        is_idempotent: bool,
    },
    Describe,
    AddVoter(VoterKey),
    RemoveVoter(VoterKey),
}

#[derive(BorshSerialize, BorshDeserialize)]
pub enum Reply {
    /// The answer holds for whoever has applied the log up to `index`.
    Done {
        index: u64,
        answer: Vec<u8>,
    },
    Refused {
        code: i16,
        message: Option<String>,
    },
    /// Nothing was changed, and another node may do better.
    NotLeader,
    /// Something may have been changed.
    Unknown,
}

impl From<ApiError> for Reply {
    fn from(error: ApiError) -> Self {
        Self::Refused { code: error.code.code(), message: error.message }
    }
}

/// A command that has reached the leader, and where its reply goes.
pub type Delivery = (Vec<u8>, oneshot::Sender<Reply>);

impl Call {
    fn may_be_repeated(&self) -> bool {
        matches!(self, Self::Barrier | Self::Describe | Self::Command { is_idempotent: true, .. })
    }
}

impl Quorum {
    /// The leader's answer, and the index from which it holds. NOT_CONTROLLER means that nothing
    /// was changed that must not be changed twice.
    pub async fn ask(&self, call: Call) -> Result<(u64, Vec<u8>), ApiError> {
        let unknown = || {
            let message = "The active controller did not answer. The change may have been made.";
            ApiError::new(ResponseError::RequestTimedOut, message)
        };
        let asking = async {
            loop {
                match self.ask_once(&call).await? {
                    Reply::Done { index, answer } => return Ok((index, answer)),
                    Reply::Refused { code, message } => {
                        let code = ResponseError::try_from_code(code);
                        let code = code.unwrap_or(ResponseError::UnknownServerError);
                        return Err(ApiError { code, message });
                    }
                    Reply::Unknown if !call.may_be_repeated() => return Err(unknown()),
                    Reply::Unknown | Reply::NotLeader => runtime::sleep(PAUSE_BEFORE_REPEAT).await,
                }
            }
        };
        runtime::timeout(CALL_TIMEOUT, asking).await.ok_or_else(unknown)?
    }

    /// The leader, and the link to it unless it is this node.
    fn route(&self) -> Option<(RaftId, Option<Rc<Link>>)> {
        let node = self.raft.node();
        let leader = node.leader()?;
        Some((leader, if node.is_leader() { None } else { Some(self.links.to(leader)?) }))
    }

    async fn ask_once(&self, call: &Call) -> Result<Reply, ApiError> {
        let patience = Duration::from_millis(CONTROLLER_SEARCH_TIMEOUT_MS);
        let found = runtime::timeout(patience, self.raft.changes.until(|| self.route())).await;
        let (leader, link) = found.ok_or_else(|| {
            let message =
                "There is no active controller. A majority of the voters must be running.";
            ApiError::new(ResponseError::NotController, message)
        })?;
        let calling = async {
            match link {
                Some(link) => link.call(call.clone()).await,
                None => self.serve(call.clone()).await,
            }
        };
        // A leader that has gone silent is not waited for, if another may be asked instead.
        let replaced = async {
            if !call.may_be_repeated() {
                return pending().await;
            }
            self.raft.until(|node| node.leader().filter(|&new| new != leader)).await;
            Reply::Unknown
        };
        Ok(first(calling, replaced).await)
    }

    pub(super) async fn serve(&self, call: Call) -> Reply {
        let serving = async {
            let settled = self.raft.until(|node| match node.active_term() {
                None if node.is_leader() => None,
                term => Some(term),
            });
            let Some(term) = settled.await else { return Reply::NotLeader };
            let index = self.raft.node().applied().index;
            match call {
                Call::Barrier if self.raft.confirm_lead(term).await => {
                    Reply::Done { index, answer: Vec::new() }
                }
                Call::Describe if self.raft.confirm_lead(term).await => {
                    Reply::Done { index: 0, answer: encode(&self.describe()) }
                }
                Call::Barrier | Call::Describe => Reply::NotLeader,
                Call::Command { command, .. } => {
                    let (sender, receiver) = oneshot::channel();
                    drop(self.commands.unbounded_send((command, sender)));
                    receiver.await.unwrap_or(Reply::NotLeader)
                }
                Call::AddVoter(key) => self.change_voters(term, || self.plan_addition(key)).await,
                Call::RemoveVoter(key) => self.change_voters(term, || self.plan_removal(key)).await,
            }
        };
        runtime::timeout(CALL_TIMEOUT, serving).await.unwrap_or(Reply::Unknown)
    }

    /// The reply to a call whose answer holds if this entry is committed.
    pub async fn reply_when_settled(&self, entry: Position, answer: Vec<u8>) -> Reply {
        match self.raft.until(|node| node.fate(entry)).await {
            Fate::Committed => Reply::Done { index: entry.index, answer },
            Fate::Lost => Reply::NotLeader,
            Fate::Unknown => Reply::Unknown,
        }
    }
}
