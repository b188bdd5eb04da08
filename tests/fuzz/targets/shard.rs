//! Runs checks on a shard that outlives them, since starting one takes longer than a check.

use std::sync::mpsc::sync_channel;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use hotspool::runtime::linux::task;

pub struct Shard(UnboundedSender<(Vec<u8>, std::sync::mpsc::SyncSender<()>)>);

impl Shard {
    pub fn start<State: 'static>(
        prepare: impl AsyncFnOnce() -> anyhow::Result<State> + Send + 'static,
        check: impl AsyncFn(&State, &[u8]) -> anyhow::Result<()> + Send + 'static,
    ) -> Self {
        let (inputs, mut queue) = unbounded::<(Vec<u8>, std::sync::mpsc::SyncSender<()>)>();
        drop(task::spawn_beside_shards("checks", async move || {
            let state = prepare().await.unwrap();
            while let Some((input, done)) = queue.next().await {
                check(&state, &input).await.unwrap();
                done.send(())?;
            }
            Ok(())
        }));
        Self(inputs)
    }

    pub fn check(&self, input: &[u8]) {
        let (done, outcome) = sync_channel(1);
        self.0.unbounded_send((input.to_vec(), done)).expect("an earlier check failed");
        outcome.recv().expect("the check failed");
    }
}
