//! The quorum as its leader sees it.

use borsh::{BorshDeserialize, BorshSerialize};

use super::Quorum;
use crate::raft::{Member, RaftId};
use crate::runtime;
use crate::types::NodeId;

#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub struct Description {
    pub cluster_id: String,
    pub leader: NodeId,
    pub term: u64,
    pub committed_index: u64,
    pub members: Vec<(Member, Progress)>,
}

#[derive(Clone, Copy, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Progress {
    /// Zero until the member has answered this leader.
    pub last_index: u64,
    pub last_heard_ms: Option<i64>,
    pub last_caught_up_ms: Option<i64>,
}

impl Quorum {
    pub(super) fn record_progress(&self) {
        let node = self.raft.node();
        let earlier = self.progress.take();
        let now_ms = runtime::wall_clock_ms();
        let progress_of = |id: RaftId| {
            let earlier = earlier.get(&id).copied().unwrap_or_default();
            let is_heard = id == node.id() || self.links.is_lively(id);
            let is_caught_up = is_heard && node.matched(id) >= node.applied().index;
            let progress = Progress {
                last_index: node.matched(id),
                last_heard_ms: is_heard.then_some(now_ms).or(earlier.last_heard_ms),
                last_caught_up_ms: is_caught_up.then_some(now_ms).or(earlier.last_caught_up_ms),
            };
            (id, progress)
        };
        let members = node.members().all().filter(|_| node.is_leader());
        self.progress.replace(members.map(|member| progress_of(member.identity.id)).collect());
    }

    /// Only on the leader.
    pub(super) fn describe(&self) -> Description {
        self.record_progress();
        let (node, progress) = (self.raft.node(), self.progress.borrow());
        let mut members: Vec<_> =
            node.members().all().map(|it| (it.clone(), progress[&it.identity.id])).collect();
        members.sort_by_key(|(member, _)| member.identity.node);
        Description {
            cluster_id: self.cluster_id.clone(),
            leader: self.own.identity.node,
            term: node.term(),
            committed_index: node.applied().index,
            members,
        }
    }
}
