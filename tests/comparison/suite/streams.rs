//! Members on the streams protocol, for the scenarios that have some.

use harness::requests::set_group;
use harness::streams::{StreamsMember, describe_streams_groups};

use super::Session;

impl Session {
    /// Compares the reply to the member's next heartbeat.
    pub fn stream(&mut self, label: &str, member: &mut StreamsMember) {
        let reply = self.ask_at(member.version, label, &member.next);
        member.learn(&reply);
    }

    pub fn start_streaming(&mut self, label: &str, mut member: StreamsMember) -> StreamsMember {
        self.stream(label, &mut member);
        member
    }

    /// Compares enough rounds of heartbeats for the members to settle, and then their group.
    pub fn settle_tasks(&mut self, label: &str, members: &mut [&mut StreamsMember]) {
        for round in 1..=3 {
            members.iter_mut().for_each(|it| self.stream(&format!("{label}, round {round}"), it));
        }
        self.describe_streams(label, &members[0].next.group_id.clone());
    }

    pub fn describe_streams(&mut self, label: &str, group: &str) {
        self.ask(label, &describe_streams_groups(&[group]));
    }

    /// Not compared. The settings outlast the scenario, unless it deletes them.
    pub fn set_group(&mut self, group: &str, settings: &[(&str, &str)]) {
        let reply = self.side.call(1, &set_group(group, settings)).unwrap();
        assert_eq!(reply.responses[0].error_code, 0, "{reply:?}");
        self.settle();
    }

    /// Kafka creates internal topics after its reply.
    pub fn await_topics(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.side.await_leaders(name, 1).unwrap());
        self.settle();
    }
}
