//! What a Fetch's reply adds to the metrics. It is counted as it leaves, since a fetch that waits
//! reads the same records several times.

use kafka_protocol::messages::ApiKey;

use super::Response;
use crate::api::error_counts;
use crate::shard::Shard;
use crate::storage::Piece;

pub fn count(shard: &Shard, response: &Response, is_follower: bool) {
    let errors = response.partitions.iter().filter_map(|partition| partition.error);
    for error in errors.chain(response.error) {
        error_counts::note(shard, ApiKey::Fetch, error.code());
    }
    for partition in response.partitions.iter().filter(|partition| partition.records_bytes > 0) {
        let Ok(route) = shard.route(&partition.topic) else { continue };
        let files = partition.records.iter().filter(|piece| matches!(piece, Piece::File(_)));
        shard.count_traffic(route.topic.id, |traffic| {
            let sent = match is_follower {
                true => &mut traffic.replicated_bytes,
                false => &mut traffic.consumed_bytes,
            };
            *sent += partition.records_bytes as u64;
            traffic.uncached_bytes += files.map(Piece::size_bytes).sum::<usize>() as u64;
        });
    }
}
