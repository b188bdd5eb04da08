//! Steps that the scenarios of groups share.

use harness::classic::{ClassicMember, describe_groups};
use harness::requests::text;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse, OffsetFetchRequest};

use super::Session;

const JOIN_VERSION: i16 = 9;

/// Their hashes are consecutive.
pub const GROUP_ON_EACH_PARTITION: [&str; 3] = ["a", "b", "c"];

impl Session {
    /// Waits until every partition of `__consumer_offsets` is loaded.
    pub fn start_group_coordinator(&mut self) {
        self.create_internal("__consumer_offsets");
        GROUP_ON_EACH_PARTITION.iter().for_each(|id| self.await_group(id, "Dead", 0));
    }

    /// Kafka answers a join before it has committed the group that the join created, and describes
    /// only committed groups. A fetch of stable offsets waits for the writes before it.
    pub(super) fn await_group_writes(&mut self) {
        let groups = GROUP_ON_EACH_PARTITION
            .map(|id| OffsetFetchRequestGroup::default().with_group_id(text(id).into()));
        let request = OffsetFetchRequest::default().with_groups(groups.into());
        self.side().call(9, &request.with_require_stable(true)).unwrap();
    }

    pub fn await_group(&mut self, id: &str, state: &str, members: usize) {
        let side = self.side();
        side.await_group(id, |it| *it.group_state == *state && it.members.len() == members)
            .unwrap();
    }

    /// Sends a join on the current connection. A member that needs an id first gets one.
    pub fn start_join(&mut self, member: &mut ClassicMember) {
        if member.id.is_empty() && member.instance_id.is_none() {
            member.learn(&self.ask_at(JOIN_VERSION, "asking for an id", &member.join()));
        }
        self.send(JOIN_VERSION, &member.join());
    }

    pub fn finish_join(&mut self, label: &str, member: &mut ClassicMember) -> JoinGroupResponse {
        let reply = self.receive::<JoinGroupRequest>(JOIN_VERSION, label);
        member.learn(&reply);
        reply
    }

    /// For a join that waits for no other.
    pub fn join(&mut self, label: &str, member: &mut ClassicMember) -> JoinGroupResponse {
        self.start_join(member);
        self.finish_join(label, member)
    }

    /// Makes a stable group of one.
    pub fn lead(&mut self, mut member: ClassicMember) -> ClassicMember {
        self.join("the first member", &mut member);
        self.ask("its own assignment", &member.sync(&[(&member, b"all")]));
        member
    }

    /// Makes a stable group of two, in which the second member has connection 1.
    pub fn pair(&mut self, first: ClassicMember, mut second: ClassicMember) -> [ClassicMember; 2] {
        let mut first = self.lead(first);
        self.on(1).start_join(&mut second);
        self.await_group(&first.group, "PreparingRebalance", 2);
        self.on(0).start_join(&mut first);
        self.on(1).finish_join("the second member", &mut second);
        self.on(0).finish_join("the leader of two", &mut first);
        self.ask("for both", &first.sync(&[(&first, b"first"), (&second, b"second")]));
        self.ask("its part", &second.sync(&[]));
        [first, second]
    }

    /// Compares the group's description.
    pub fn describe_group(&mut self, label: &str, member: &ClassicMember) {
        self.ask(label, &describe_groups(&[&member.group]));
    }

    /// Compares all of the group's offsets, with and without `require_stable`.
    pub fn read_offsets(&mut self, label: &str, member: &ClassicMember) {
        let group = OffsetFetchRequestGroup::default().with_group_id(member.group.clone());
        let request = OffsetFetchRequest::default().with_groups(vec![group.with_topics(None)]);
        self.ask_at(9, label, &request);
        self.ask(&format!("{label}, stable"), &request.with_require_stable(true));
    }
}
