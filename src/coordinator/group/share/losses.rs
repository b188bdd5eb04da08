//! Making a state again that the ledger lists and the share coordinator lacks.
//!
//! That takes an unclean election in `__share_group_state`, or its deletion. The partition's leader is
//! the one who finds out, and it does so again at each fetch, so a notice may get lost.

use std::rc::Rc;

use crate::coordinator::group::Groups;
use crate::coordinator::share::{LossNotice, SharePartitionKey};
use crate::coordinator::{InternalTopic, peers, run_each};
use crate::shard::Shard;

pub async fn report_lost_state(shard: &Rc<Shard>, key: SharePartitionKey) {
    let Ok(coordinator) = InternalTopic::Offsets.leader(shard, key.group()) else { return };
    if coordinator == shard.config().node_id {
        hear_of_lost_states(shard, [key]).await;
    } else {
        peers::ask(shard, coordinator, LossNotice::about(key)).await;
    }
}

pub async fn hear_of_lost_states(
    shard: &Rc<Shard>,
    keys: impl IntoIterator<Item = SharePartitionKey>,
) {
    run_each(shard, keys, SharePartitionKey::group, |groups: &mut Groups, turn, key| {
        groups.remake_lost_states(key.group(), key.partition, turn)
    })
    .await;
}
