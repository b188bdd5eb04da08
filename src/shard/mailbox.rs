//! Running work on another shard.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::future::{Either, join_all, pending, poll_fn};
use smallvec::SmallVec;

use super::Shard;
use crate::runtime;
use crate::types::ShardId;

type Job = Box<dyn FnOnce(&Rc<Shard>) + Send>;

/// Each job has a request waiting for it, so the admission of requests bounds the queues.
#[derive(Clone)]
pub struct Mailboxes(Arc<[mpsc::UnboundedSender<Job>]>);

pub struct Inbox(mpsc::UnboundedReceiver<Job>);

pub fn mailboxes(shards: usize) -> (Mailboxes, Vec<Inbox>) {
    let (senders, receivers): (Vec<_>, Vec<_>) = (0..shards).map(|_| mpsc::unbounded()).unzip();
    (Mailboxes(senders.into()), receivers.into_iter().map(Inbox).collect())
}

impl Mailboxes {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Ends every inbox, once it has been emptied.
    pub fn close(&self) {
        self.0.iter().for_each(mpsc::UnboundedSender::close_channel);
    }

    /// Sends a job at once, from any thread. `None` if the shard has ended.
    pub fn ask<T, J>(&self, to: ShardId, job: J) -> impl Future<Output = Option<T>> + use<T, J>
    where
        T: Send + 'static,
        J: AsyncFnOnce(Rc<Shard>) -> T + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        drop(self.0[to.0].unbounded_send(Box::new(move |shard| {
            let shard = shard.clone();
            runtime::spawn(async move { drop(sender.send(job(shard).await)) });
        })));
        async { receiver.await.ok() }
    }

    /// Resolves once the shard has worked off its mailbox and run a new task, or has ended. While
    /// it is stuck, that is never.
    pub fn progress_of(&self, shard: ShardId) -> impl Future<Output = ()> + use<> {
        let answer = self.ask(shard, async |_| ());
        async { answer.await.unwrap_or_default() }
    }

    pub async fn progress_of_every_shard(&self) {
        join_all((0..self.count()).map(|id| self.progress_of(ShardId(id)))).await;
    }
}

impl Inbox {
    pub async fn serve(mut self, shard: &Rc<Shard>) {
        while let Some(job) = self.0.next().await {
            job(shard);
        }
    }
}

impl Shard {
    pub fn count(&self) -> usize {
        self.mailboxes.count()
    }

    /// Sends a job at once. Jobs from one shard to another begin in the order in which they were
    /// sent; the futures that they return overlap. Their time is charged as the caller's is.
    pub fn call<J, F>(
        self: &Rc<Self>,
        to: ShardId,
        job: J,
    ) -> impl Future<Output = F::Output> + use<J, F>
    where
        J: FnOnce(Rc<Shard>) -> F + Send + 'static,
        F: Future<Output: Send> + 'static,
    {
        if to == self.id {
            return Either::Left(job(self.clone()));
        }
        let (sender, receiver) = oneshot::channel();
        let payer = self.stopwatch.payer();
        self.post(to, move |shard| {
            let work = shard.stopwatch.time(payer.as_ref(), || job(shard.clone()));
            let stopwatch = shard.stopwatch.clone();
            runtime::spawn(async move {
                let mut work = pin!(work);
                let timed = poll_fn(|it| stopwatch.time(payer.as_ref(), || work.as_mut().poll(it)));
                drop(sender.send(timed.await));
            });
        });
        // A shard drops a job only when the process is ending.
        Either::Right(async {
            match receiver.await {
                Ok(output) => output,
                Err(oneshot::Canceled) => pending().await,
            }
        })
    }

    pub fn post(&self, to: ShardId, job: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        drop(self.mailboxes.0[to.0].unbounded_send(Box::new(job)));
    }

    /// The results are in the order of the shards.
    pub async fn call_all<J, F>(self: &Rc<Self>, job: J) -> Vec<F::Output>
    where
        J: FnOnce(Rc<Shard>) -> F + Clone + Send + 'static,
        F: Future<Output: Send> + 'static,
    {
        join_all((0..self.count()).map(|to| self.call(ShardId(to), job.clone()))).await
    }
}

/// Work sorted by the shard that has to do it, so that each gets one message.
pub struct PerShard<T>(SmallVec<[(ShardId, Vec<T>); 2]>);

impl<T> Default for PerShard<T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T: Send + 'static> PerShard<T> {
    /// `expected` is about how many items all the shards will get.
    #[inline]
    pub fn push(&mut self, owner: ShardId, item: T, expected: usize) {
        let place = self.0.iter().position(|(shard, _)| *shard == owner).unwrap_or_else(|| {
            self.0.push((owner, Vec::with_capacity(expected >> self.0.len().min(16))));
            self.0.len() - 1
        });
        self.0[place].1.push(item);
    }

    pub fn into_items(self) -> impl Iterator<Item = (ShardId, T)> {
        self.0.into_iter().flat_map(|(owner, items)| items.into_iter().map(move |it| (owner, it)))
    }

    /// Sends each shard its items at once. The results come in no particular order.
    pub fn send<J, F, R>(
        mut self,
        from: &Rc<Shard>,
        job: J,
    ) -> impl Future<Output = Vec<R>> + use<T, J, F, R>
    where
        J: FnOnce(Rc<Shard>, Vec<T>) -> F + Clone + Send + 'static,
        F: Future<Output = Vec<R>> + 'static,
        R: Send + 'static,
    {
        // The other cores start first, since this one does its share inside the call.
        self.0.sort_unstable_by_key(|(owner, _)| *owner == from.id);
        let call = |(owner, items)| {
            let job = job.clone();
            from.call(owner, move |shard| job(shard, items))
        };
        let mut calls: SmallVec<[_; 1]> = self.0.into_iter().map(call).collect();
        async move {
            let mut results = Vec::new();
            while let Some(call) = calls.pop() {
                let more = call.await;
                if results.is_empty() { results = more } else { results.extend(more) }
            }
            results
        }
    }
}
