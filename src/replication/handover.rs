//! What a replica takes along when it goes on with another log, or on another shard.

use std::collections::VecDeque;
use std::rc::Rc;

use kafka_protocol::ResponseError;

use super::Replica;
use super::leadership::Leadership;
use crate::config::TopicConfig;
use crate::metadata::Partition;
use crate::storage::Log;
use crate::types::{NodeId, ProducerId};

pub struct Role {
    node: NodeId,
    partition: Partition,
    config: TopicConfig,
    /// It goes over whole, since an ISR that has been proposed must go on counting.
    leadership: Option<Leadership>,
    last_refusal: Option<(i64, ResponseError)>,
    unverified: VecDeque<(ProducerId, (i64, ResponseError))>,
}

impl Replica {
    /// The replica must be paused, and stays so.
    pub fn give_up_role(&self) -> Role {
        let state = &mut *self.state.borrow_mut();
        Role {
            node: self.node,
            partition: state.partition.clone(),
            config: TopicConfig::clone(&state.config),
            leadership: state.leadership.take(),
            last_refusal: self.last_refusal.get(),
            unverified: self.unverified.take(),
        }
    }
}

impl Role {
    /// `log` equals that of the replica that gave the role up.
    pub fn resume_with(self, log: Rc<Log>) -> Replica {
        log.set_replicated(log.high_watermark());
        let successor = Replica::new(log, self.node, self.partition, Rc::new(self.config));
        successor.state.borrow_mut().leadership = self.leadership;
        successor.last_refusal.set(self.last_refusal);
        successor.unverified.replace(self.unverified);
        successor.take_up_role();
        successor
    }
}
