//! The group machine with streams groups, driven by hand.

mod assignor;
mod churn;
mod stories;

use harness::streams::{Part, StreamsMember};
use kafka_protocol::ResponseError;

use super::{Group, StreamsHeartbeat, StreamsReply};
use crate::coordinator::group::Client;
use crate::coordinator::group::stage::{Stage, seeds};
use crate::metadata::Record;

const GROUP: &str = "app";

impl Stage {
    /// The member does not learn of the reply.
    fn exchange(&mut self, member: &StreamsMember) -> Result<StreamsReply, ResponseError> {
        let heartbeat = StreamsHeartbeat::new(member.next.clone(), 1, Client::default());
        let reply = heartbeat.and_then(|heartbeat| {
            self.rehearsal.run(|groups, turn| groups.streams_heartbeat(&heartbeat, turn))
        });
        reply.map_err(|error| error.code)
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
