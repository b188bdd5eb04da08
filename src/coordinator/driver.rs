//! One shard's machines of one kind: a seat for each partition that it leads.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use kafka_protocol::ResponseError;

use super::{Machine, Seat};
use crate::runtime;
use crate::shard::Shard;
use crate::types::PartitionId;

/// A replica also stops or begins to lead while the metadata stands still, as when its log is cut.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

/// An attachment of the shard.
#[derive(Default)]
pub struct Driver<M: Machine> {
    /// By partition.
    seats: RefCell<Vec<Option<Rc<Seat<M>>>>>,
    has_stopped: Cell<bool>,
}

impl<M: Machine> Driver<M> {
    /// Loads and drops machines as the leaders change, until the broker stops.
    pub fn start(shard: &Rc<Shard>) {
        let shard = shard.clone();
        runtime::spawn(async move {
            let driver = shard.attachment::<Self>();
            let reviewing = async {
                loop {
                    driver.review(&shard);
                    runtime::timeout(REVIEW_INTERVAL, shard.next_update()).await;
                }
            };
            runtime::first(reviewing, shard.replication_stopped()).await;
            driver.has_stopped.set(true);
            driver.seats.take().iter().flatten().for_each(|seat| seat.vacate());
        });
    }

    fn review(&self, shard: &Rc<Shard>) {
        for seat in self.seats.borrow_mut().iter_mut() {
            seat.take_if(|seat| !seat.is_held()).inspect(|seat| seat.vacate());
        }
        for seat in self.seats(shard) {
            seat.wake_if_behind();
        }
    }

    /// Those of all the partitions that this shard leads.
    pub(super) fn seats(&self, shard: &Rc<Shard>) -> Vec<Rc<Seat<M>>> {
        let Some(route) = M::TOPIC.route(shard) else { return Vec::new() };
        let partitions = (0..route.owners.len() as i32).filter_map(|it| route.locate(it).ok());
        partitions.filter_map(|(partition, _)| self.seat(shard, partition).ok()).collect()
    }

    pub(super) fn taken_seats(&self) -> Vec<Rc<Seat<M>>> {
        self.seats.borrow().iter().flatten().cloned().collect()
    }

    /// Begins to load the machine if need be.
    #[inline]
    pub(super) fn seat(
        &self,
        shard: &Rc<Shard>,
        partition: PartitionId,
    ) -> Result<Rc<Seat<M>>, ResponseError> {
        let (mut seats, index) = (self.seats.borrow_mut(), partition.index as usize);
        if let Some(Some(seat)) = seats.get(index)
            && seat.is_held()
        {
            return Ok(seat.clone());
        }
        let replica =
            shard.replica(partition).ok().filter(|it| it.leads() && !self.has_stopped.get());
        let seat = Seat::take(shard.clone(), replica.ok_or(ResponseError::NotCoordinator)?);
        let count = seats.len().max(index + 1);
        seats.resize(count, None);
        seats[index].replace(seat.clone()).inspect(|former| former.vacate());
        Ok(seat)
    }
}
