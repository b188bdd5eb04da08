//! Trying an operation until nothing holds it up.

use std::rc::Rc;
use std::time::Duration;

use kafka_protocol::ResponseError::{self, ConcurrentTransactions};
use kafka_protocol::protocol::StrBytes;

use super::{Hold, Transactions};
use crate::coordinator::operations::at_seat;
use crate::coordinator::{Parked, Seat, Turn};
use crate::runtime;
use crate::shard::Shard;
use crate::types::ProducerId;
use crate::types::limits::MARKER_WAIT_MS;

/// Where Kafka answers CONCURRENT_TRANSACTIONS and has its caller sleep, this waits for the markers.
pub async fn attempt<T: Send + 'static>(
    shard: &Rc<Shard>,
    id: &StrBytes,
    operation: impl Fn(&mut Transactions, &str, &mut Turn<Transactions>) -> Result<T, Hold>
    + Send
    + 'static,
) -> Result<T, ResponseError> {
    let (key, id) = (id.as_str(), id.clone());
    let trying = at_seat(shard, key, async move |seat: Rc<Seat<Transactions>>| {
        let mut deadline = None;
        loop {
            seat.ready().await?;
            let markers = match seat.turn(|machine, turn| operation(machine, &id, turn))? {
                Ok(reply) => return seat.committed().await.map(|()| reply),
                Err(Hold::Refused(error)) => return seat.committed().await.and(Err(error)),
                Err(Hold::ProducerId) => {
                    fetch_producer_id(&seat).await?;
                    continue;
                }
                Err(Hold::Markers) => {
                    let (waiter, markers) = Parked::new();
                    seat.turn(|machine, _| machine.await_markers(&id, waiter))?;
                    markers
                }
            };
            let patience = Duration::from_millis(MARKER_WAIT_MS);
            let deadline = *deadline.get_or_insert_with(|| runtime::now() + patience);
            if runtime::timeout_at(deadline, markers).await != Some(Ok(())) {
                return seat.ready().await.and(Err(ConcurrentTransactions));
            }
        }
    });
    trying.await
}

pub async fn new_producer_id(shard: &Shard) -> Result<ProducerId, ResponseError> {
    // This is the code on which every client asks again.
    (shard.controller().allocate_producer_id().await)
        .map_err(|_| ResponseError::CoordinatorLoadInProgress)
}

async fn fetch_producer_id(seat: &Rc<Seat<Transactions>>) -> Result<(), ResponseError> {
    let id = new_producer_id(&seat.shard).await?;
    seat.ready().await?;
    seat.turn(|machine, _| machine.spare_producer_id = Some(id))
}

/// If it fails, the deadline that needs the id asks again.
pub(super) fn fetch_producer_id_later(seat: &Rc<Seat<Transactions>>) {
    let seat = seat.clone();
    runtime::spawn(async move {
        seat.while_held(fetch_producer_id(&seat)).await;
    });
}
