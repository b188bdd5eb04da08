//! Starting shards, and tasks on them.

use anyhow::Context;
use futures::channel::oneshot;

use super::executor::{GroupId, end_groups, spawn_in};
use super::world::{self, World};
use crate::types::ShardId;

pub fn spawn(future: impl Future<Output = ()> + 'static) {
    spawn_in(world::with(|world| world.executor.current().id), future);
}

pub fn spawn_shard<T, M>(
    id: ShardId,
    main: M,
) -> impl Future<Output = anyhow::Result<T>> + use<T, M>
where
    T: Send + 'static,
    M: AsyncFnOnce() -> anyhow::Result<T> + Send + 'static,
{
    spawn_beside_shards(&format!("shard {id}"), main)
}

pub fn spawn_beside_shards<T, M>(
    name: &str,
    main: M,
) -> impl Future<Output = anyhow::Result<T>> + use<T, M>
where
    T: Send + 'static,
    M: AsyncFnOnce() -> anyhow::Result<T> + Send + 'static,
{
    let name = name.to_owned();
    let shard = world::with(|World { executor, .. }| {
        let parent = executor.current();
        let (machine, process) = (parent.machine, parent.process);
        executor.add_group(machine, Some(process))
    });
    let output = start_main(shard, main);
    async move { output.await.with_context(|| format!("{name} was killed"))? }
}

/// When `main` returns, its shard ends, and with a process's first shard all the others.
pub(super) fn start_main<T: 'static>(
    shard: GroupId,
    main: impl AsyncFnOnce() -> T + 'static,
) -> oneshot::Receiver<T> {
    let (sender, receiver) = oneshot::channel();
    spawn_in(shard, async move {
        let output = main().await;
        end_groups(|group| group.id == shard || group.process == shard);
        drop(sender.send(output));
    });
    receiver
}
