//! The group machine with streams groups, driven by hand.

mod assignor;
mod churn;
mod creation;
mod limits;
mod stories;

use harness::streams::{Part, StreamsMember};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{StreamsGroupHeartbeatRequest, StreamsGroupHeartbeatResponse};

use super::{Group, StreamsHeartbeat, StreamsReply};
use crate::coordinator::group::Client;
use crate::coordinator::group::stage::{Stage, seeds};
use crate::metadata::Record;

const GROUP: &str = "app";

fn stage(settings: &[(&str, &str)]) -> Stage {
    Stage::new(settings, &[("orders", 2), ("totals", 2)])
}

fn member(id: &str) -> StreamsMember {
    StreamsMember::of(GROUP, id, &[Part::reading(&["orders"]).with_store("totals")])
}

/// After a reply without an assignment, the member names the tasks of its request again.
fn keep_tasks(
    StreamsMember { next, .. }: &mut StreamsMember,
    before: StreamsGroupHeartbeatRequest,
) {
    if next.active_tasks.is_none() {
        (next.active_tasks, next.standby_tasks, next.warmup_tasks) =
            (before.active_tasks, before.standby_tasks, before.warmup_tasks);
    }
}

/// The sentences of all statuses.
fn told(reply: &StreamsGroupHeartbeatResponse) -> String {
    reply.status.iter().flatten().map(|status| status.status_detail.as_str()).collect()
}

impl Stage {
    /// The member does not learn of the reply.
    fn exchange(&mut self, member: &StreamsMember) -> Result<StreamsReply, ResponseError> {
        self.exchange_as(None, member)
    }

    fn exchange_as(
        &mut self,
        principal: Option<&str>,
        member: &StreamsMember,
    ) -> Result<StreamsReply, ResponseError> {
        let heartbeat = StreamsHeartbeat::new(member.next.clone(), 1, Client::default());
        let reply = heartbeat.and_then(|heartbeat| {
            let heartbeat = heartbeat.sent_by(principal.map(Into::into));
            self.rehearsal.run(|groups, turn| groups.streams_heartbeat(&heartbeat, turn))
        });
        reply.map_err(|error| error.code)
    }

    fn answer(&mut self, member: &mut StreamsMember) -> StreamsGroupHeartbeatResponse {
        let StreamsReply { response, endpoints, .. } = self.exchange(member).unwrap();
        member.learn(&response);
        response.with_partitions_by_user_endpoint(endpoints.map(|list| list.on_wire()))
    }

    /// Each member goes on naming the tasks that it was last given.
    fn settle(&mut self, members: &mut [StreamsMember]) {
        for _ in 0..6 {
            for member in &mut *members {
                let before = member.next.clone();
                self.answer(member);
                keep_tasks(member, before);
            }
            self.wait_ms(1_000);
        }
    }

    fn application(&self) -> &Group {
        &self.rehearsal.machine.streams.groups[GROUP]
    }

    fn set_standbys(&mut self, replicas: usize) {
        let settings = [("streams.num.standby.replicas".into(), replicas.to_string())].into();
        self.publish(Record::GroupSettings { group: GROUP.into(), settings });
    }

    /// Loads the machine anew from the compacted log, and checks that its streams groups are what
    /// their records say.
    fn fail_over(&mut self) {
        let before = std::mem::take(&mut self.rehearsal.machine.streams);
        self.rehearsal.compact();
        self.rehearsal.reload();
        let after = &self.rehearsal.machine.streams;
        assert!(after.groups.keys().eq(before.groups.keys()));
        for (after, before) in after.groups.values().zip(before.groups.values()) {
            let [after, before] = [after, before].map(|it| {
                let own = (&it.own.topology, &it.own.active, &it.own.by_process);
                (it.epoch, &it.basis, &it.target, &it.members, &it.members_by_instance, own)
            });
            assert_eq!(after, before);
        }
    }
}
