//! What a Fetch's reply adds to the metrics. It is counted as it leaves, since a fetch that waits
//! reads the same records several times.

use kafka_protocol::messages::ApiKey;

use super::Response;
use crate::api::error_counts;
use crate::protocol::TopicKey;
use crate::shard::Shard;
use crate::storage::Piece;

pub fn count(shard: &Shard, response: &Response, is_follower: bool) {
    let errors = response.partitions.iter().filter_map(|partition| partition.error);
    for error in errors.chain(response.error) {
        error_counts::note(shard, ApiKey::Fetch, error.code());
    }
    for partition in response.partitions.iter().filter(|partition| partition.records_bytes > 0) {
        count_sent(
            shard,
            &partition.topic,
            &partition.records,
            partition.records_bytes,
            is_follower,
        );
    }
}

#[inline]
pub fn count_sent(
    shard: &Shard,
    topic: &TopicKey,
    pieces: &[Piece],
    bytes: usize,
    is_follower: bool,
) {
    let Ok(route) = shard.route(topic) else { return };
    let files = pieces.iter().filter(|piece| matches!(piece, Piece::File(_)));
    shard.count_traffic(route.topic.id, |traffic| {
        let sent = match is_follower {
            true => &mut traffic.replicated_bytes,
            false => &mut traffic.consumed_bytes,
        };
        *sent += bytes as u64;
        traffic.uncached_bytes += files.map(Piece::size_bytes).sum::<usize>() as u64;
    });
}
