//! Running an operation on the machine that holds a key, from any shard.
//!
//! The errors are NOT_COORDINATOR, COORDINATOR_NOT_AVAILABLE and COORDINATOR_LOAD_IN_PROGRESS, and
//! MESSAGE_TOO_LARGE for an operation that leaves [`Turn::replay`] to the driver.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use futures::future::{Either, join_all, ready};
use kafka_protocol::ResponseError;

use super::{Driver, Machine, Parked, Seat, Turn};
use crate::runtime;
use crate::shard::{PerShard, Shard};
use crate::types::PartitionId;

/// How many of a request's operations run before the shard's other work gets a turn.
const OPERATIONS_AT_ONCE: usize = 64;

pub fn run<M, T, O>(
    shard: &Rc<Shard>,
    key: &str,
    operation: O,
) -> impl Future<Output = Result<T, ResponseError>> + use<M, T, O>
where
    M: Machine,
    T: Send + 'static,
    O: FnOnce(&mut M, &mut Turn<M>) -> T + Send + 'static,
{
    at_seat(shard, key, async move |seat: Rc<Seat<M>>| seat.run(operation).await)
}

/// For an operation whose reply may come in a later turn.
pub fn run_parked<M, T, O>(
    shard: &Rc<Shard>,
    key: &str,
    operation: O,
) -> impl Future<Output = Result<T, ResponseError>> + use<M, T, O>
where
    M: Machine,
    T: Send + 'static,
    O: FnOnce(&mut M, &mut Turn<M>, Parked<T>) + Send + 'static,
{
    at_seat(shard, key, async move |seat: Rc<Seat<M>>| {
        let (parked, answer) = Parked::new();
        seat.ready().await?;
        seat.turn(|machine, turn| operation(machine, turn, parked))?;
        let reply = answer.await.map_err(|_| ResponseError::NotCoordinator)?;
        seat.committed().await.map(|()| reply)
    })
}

/// Runs the operation for each item, with one message to each shard and one wait for each
/// partition. The replies are in the order of the items.
pub async fn run_each<M, Item, T, O>(
    shard: &Rc<Shard>,
    items: impl IntoIterator<Item = Item>,
    key_of: fn(&Item) -> &str,
    operation: O,
) -> Vec<Result<T, ResponseError>>
where
    M: Machine,
    Item: Send + 'static,
    T: Send + 'static,
    O: Fn(&mut M, &mut Turn<M>, Item) -> T + Clone + Send + 'static,
{
    let (mut replies, mut by_partition) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (place, item) in items.into_iter().enumerate() {
        match M::TOPIC.locate(shard, key_of(&item)) {
            Ok(home) => by_partition.entry(home).or_default().push((place, item)),
            Err(error) => replies.push((place, Err(error))),
        }
    }
    let mut sorted = PerShard::default();
    for ((partition, owner), items) in by_partition {
        sorted.push(owner, (partition, items), 0);
    }
    let answered = sorted.send(shard, async move |shard: Rc<Shard>, partitions: Vec<_>| {
        let each = partitions.into_iter();
        let each = each.map(|(partition, items)| run_many(&shard, partition, items, &operation));
        join_all(each).await.into_iter().flatten().collect()
    });
    replies.extend(answered.await);
    replies.sort_unstable_by_key(|(place, _)| *place);
    replies.into_iter().map(|(_, reply)| reply).collect()
}

async fn run_many<M: Machine, Item, T>(
    shard: &Rc<Shard>,
    partition: PartitionId,
    items: Vec<(usize, Item)>,
    operation: &impl Fn(&mut M, &mut Turn<M>, Item) -> T,
) -> Vec<(usize, Result<T, ResponseError>)> {
    let places: Vec<_> = items.iter().map(|(place, _)| *place).collect();
    let running = async {
        let seat = shard.attachment::<Driver<M>>().seat(shard, partition)?;
        let mut replies = Vec::with_capacity(items.len());
        for (_, item) in items {
            seat.ready().await?;
            replies.push(seat.turn(|machine, turn| operation(machine, turn, item))?);
            if replies.len().is_multiple_of(OPERATIONS_AT_ONCE) {
                runtime::yield_now().await;
            }
        }
        seat.committed().await.map(|()| replies)
    };
    match running.await {
        Ok(replies) => places.into_iter().zip(replies.into_iter().map(Ok)).collect(),
        Err(error) => places.into_iter().map(|place| (place, Err(error))).collect(),
    }
}

/// Runs the operation on every machine of this broker. It fails if one of them is still loading.
pub async fn run_everywhere<M, T, O>(
    shard: &Rc<Shard>,
    operation: O,
) -> Result<Vec<T>, ResponseError>
where
    M: Machine,
    T: Send + 'static,
    O: Fn(&mut M, &mut Turn<M>) -> T + Clone + Send + 'static,
{
    let replies = shard.call_all(async move |shard: Rc<Shard>| {
        let mut replies = Vec::new();
        for seat in shard.attachment::<Driver<M>>().seats(&shard) {
            match seat.run(&operation).await {
                Err(ResponseError::NotCoordinator) => {}
                reply => replies.push(reply?),
            }
            runtime::yield_now().await;
        }
        Ok(replies)
    });
    let replies: Result<Vec<_>, _> = replies.await.into_iter().collect();
    Ok(replies?.into_iter().flatten().collect())
}

/// Shows `look` each loaded machine of this shard, a piece at a time, and waits for no commit. It is
/// given the key at which it last stopped, and returns `None` when it is done with a machine.
pub async fn browse<M: Machine>(
    shard: &Rc<Shard>,
    mut look: impl FnMut(&M, Option<Arc<str>>) -> Option<Arc<str>>,
) {
    for seat in shard.attachment::<Driver<M>>().taken_seats() {
        let mut last = None;
        while let Some(key) = seat.inspect(|machine| look(machine, last.take())).flatten() {
            last = Some(key);
            runtime::yield_now().await;
        }
        runtime::yield_now().await;
    }
}

/// Does the work on the shard that owns the key's partition.
pub(super) fn at_seat<M, T, W, F>(
    shard: &Rc<Shard>,
    key: &str,
    work: W,
) -> impl Future<Output = Result<T, ResponseError>> + use<M, T, W, F>
where
    M: Machine,
    T: Send + 'static,
    W: FnOnce(Rc<Seat<M>>) -> F + Send + 'static,
    F: Future<Output = Result<T, ResponseError>> + 'static,
{
    match M::TOPIC.locate(shard, key) {
        Ok((partition, owner)) => Either::Left(shard.call(owner, async move |shard: Rc<Shard>| {
            let seat = shard.attachment::<Driver<M>>().seat(&shard, partition)?;
            work(seat).await
        })),
        Err(error) => Either::Right(ready(Err(error))),
    }
}

impl<M: Machine> Seat<M> {
    /// Returns once all that the operation has seen or written is committed.
    pub(super) async fn run<T>(
        self: &Rc<Self>,
        operation: impl FnOnce(&mut M, &mut Turn<M>) -> T,
    ) -> Result<T, ResponseError> {
        self.ready().await?;
        let reply = self.turn(operation)?;
        self.committed().await.map(|()| reply)
    }
}
