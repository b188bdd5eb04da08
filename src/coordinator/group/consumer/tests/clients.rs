//! Consumers of both protocols that act one request at a time.

use bytes::Bytes;
use fastrand::Rng;
use futures::channel::oneshot::Receiver;
use kafka_protocol::ResponseError::*;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::super::embedded::{EmbeddedSubscription, read_assignment, write_assignment};
use super::*;
use crate::coordinator::Parked;
use crate::protocol::Writer;
use crate::types::PartitionId;

#[derive(Default)]
pub enum Phase {
    #[default]
    Outside,
    Joining(Receiver<JoinGroupResponse>),
    Syncing(Receiver<SyncGroupResponse>),
    Inside,
}

#[derive(Default)]
pub struct Consumer {
    pub is_classic: bool,
    pub id: StrBytes,
    pub instance_id: Option<StrBytes>,
    pub topics: Vec<&'static str>,
    /// Whether it names its topics by a pattern.
    pub matches: bool,
    pub epoch: i32,
    /// What it reads from.
    pub owned: Partitions,
    /// What it was last told to have.
    pub told: Partitions,
    pub phase: Phase,
}

impl Consumer {
    /// With `faults` it is slow to let go of partitions, and loses replies.
    pub fn act(&mut self, stage: &mut Stage, faults: Option<&mut Rng>) {
        if self.is_classic { self.act_classic(stage) } else { self.heartbeat(stage, faults) }
    }

    fn heartbeat(&mut self, stage: &mut Stage, mut faults: Option<&mut Rng>) {
        let mut fails = |one_in| faults.as_mut().is_some_and(|random| random.u8(..one_in) == 0);
        if !fails(2) {
            self.owned = self.told.clone();
        }
        let pattern = if self.matches { self.topics.join("|") } else { String::new() };
        let request = join(&self.id, if self.matches { &[] } else { &self.topics })
            .with_subscribed_topic_regex(Some(pattern.into()))
            .with_instance_id(self.instance_id.clone())
            .with_member_epoch(self.epoch)
            .with_topic_partitions(owning(&self.owned));
        match stage.send(request) {
            _ if fails(8) => {}
            Ok(reply) => {
                (self.epoch, self.told) = (reply.member_epoch, assigned(&reply).unwrap());
                self.owned = self.owned.iter().chain(self.told.iter()).collect();
            }
            Err(FencedMemberEpoch | UnknownMemberId | FencedInstanceId | GroupIdNotFound) => {
                (self.epoch, self.owned, self.told) = Default::default();
            }
            Err(error) => {
                assert!(matches!(error, UnreleasedInstanceId | CoordinatorNotAvailable), "{error}")
            }
        }
    }

    pub fn leave(&self, stage: &mut Stage) {
        let (id, instance_id) = (self.id.clone(), self.instance_id.clone());
        if self.is_classic {
            let member =
                MemberIdentity::default().with_member_id(id).with_group_instance_id(instance_id);
            stage.rehearsal.run(|groups, turn| groups.leave_group(turn, GROUP, &[member]));
        } else {
            let epoch = if instance_id.is_some() { -2 } else { -1 };
            drop(stage.send(beat(&id, epoch).with_instance_id(instance_id)));
        }
    }

    /// It is eager: it drops all that it has before it joins.
    fn act_classic(&mut self, stage: &mut Stage) {
        let error_code = match &mut self.phase {
            Phase::Outside => return self.join_group(stage),
            Phase::Joining(reply) => match reply.try_recv() {
                Ok(None) => return,
                Ok(Some(reply)) if reply.error_code == 0 => return self.sync_group(stage, reply),
                Ok(Some(reply)) if reply.error_code == MemberIdRequired.code() => {
                    self.id = reply.member_id;
                    reply.error_code
                }
                reply => reply.ok().flatten().map_or(NotCoordinator.code(), |it| it.error_code),
            },
            Phase::Syncing(reply) => match reply.try_recv() {
                Ok(None) => return,
                Ok(Some(reply)) => {
                    self.owned = read_assignment(&reply.assignment, &stage.image).unwrap();
                    reply.error_code
                }
                Err(_) => NotCoordinator.code(),
            },
            Phase::Inside => {
                let request = HeartbeatRequest::default()
                    .with_group_id(on_wire(GROUP).into())
                    .with_member_id(self.id.clone())
                    .with_group_instance_id(self.instance_id.clone())
                    .with_generation_id(self.epoch);
                let reply = stage.rehearsal.run(|groups, turn| groups.heartbeat(turn, request));
                reply.err().filter(|&it| it != CoordinatorNotAvailable).map_or(0, |it| it.code())
            }
        };
        self.phase = Phase::Inside;
        if let Some(error) = error_code.err() {
            (self.phase, self.owned) = Default::default();
            if matches!(error, UnknownMemberId | FencedInstanceId) {
                self.id = StrBytes::new();
            }
        }
    }

    fn join_group(&mut self, stage: &mut Stage) {
        let protocol = JoinGroupRequestProtocol::default()
            .with_name("any".into())
            .with_metadata(self.subscription());
        let request = JoinGroupRequest::default()
            .with_group_id(on_wire(GROUP).into())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_session_timeout_ms(45_000)
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_protocol_type("consumer".into())
            .with_protocols(vec![protocol]);
        let (parked, reply) = Parked::new();
        stage
            .rehearsal
            .run(|groups, turn| groups.join_group(turn, request, 9, Client::default(), parked));
        self.phase = Phase::Joining(reply);
    }

    fn subscription(&self) -> Bytes {
        let mut writer = Writer::default();
        writer.i16(0);
        writer.array(&self.topics, |writer, name| writer.string(Some(name)));
        writer.null_array();
        writer.buffer.into()
    }

    /// As the leader, it gives each topic whole to the first member that wants it.
    fn sync_group(&mut self, stage: &mut Stage, joined: JoinGroupResponse) {
        (self.id, self.epoch) = (joined.member_id, joined.generation_id);
        let mut left = Vec::from_iter(stage.image.topics());
        let assignments = joined.members.into_iter().map(|member| {
            let wanted = EmbeddedSubscription::read(&member.metadata, &stage.image).unwrap().topics;
            let partitions =
                left.extract_if(.., |topic| wanted.contains(&topic.name)).flat_map(|topic| {
                    (0..topic.partitions.len() as i32)
                        .map(|index| PartitionId { topic: topic.id, index })
                });
            let assignment =
                write_assignment(&partitions.collect(), &member.metadata, &stage.image);
            SyncGroupRequestAssignment::default()
                .with_member_id(member.member_id)
                .with_assignment(assignment)
        });
        let request = SyncGroupRequest::default()
            .with_group_id(on_wire(GROUP).into())
            .with_member_id(self.id.clone())
            .with_group_instance_id(self.instance_id.clone())
            .with_generation_id(self.epoch)
            .with_assignments(assignments.collect());
        let (parked, reply) = Parked::new();
        stage.rehearsal.run(|groups, turn| groups.sync_group(turn, request, parked));
        self.phase = Phase::Syncing(reply);
    }
}
