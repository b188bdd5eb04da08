//! The records of a dead-letter topic. Their headers are Kafka's, which programs read.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::protocol::TopicKey;
use crate::record::{
    BatchHeader, Expander, HEADER_BYTES, MAX_PLAIN_RECORD_OVERHEAD_BYTES, PlainBatch, ValidBatch,
    crc_is_valid, plain_header_bytes,
};
use crate::runtime;
use crate::sharing::partition::{Cause, DeadLetters};
use crate::sharing::queue::Queue;
use crate::storage::{Log, StretchRequest};
use crate::types::Offset;

/// About the most that is read, or posted, at once. A single batch or record may be larger.
const ROUND_BYTES: usize = 512 << 10;

/// A record's key and value.
type Original = [Option<Vec<u8>>; 2];

/// A batch of letters for the first of `waiting`, and the offset up to which it has them all.
pub async fn write(
    queue: &Queue,
    waiting: &[DeadLetters],
    copies_records: bool,
    max_bytes: usize,
) -> Result<(ValidBatch, Offset)> {
    let source = queue.key.partition;
    let topic = queue.shard.route(&TopicKey::Id(source.topic))?.topic.name.clone();
    let (mut originals, mut end) = (BTreeMap::new(), Offset(i64::MAX));
    if copies_records {
        end = copy(&queue.replica.log, waiting, max_bytes, &mut originals).await?;
    }
    let (mut batch, index) = (PlainBatch::with_capacity(0), source.index.to_string());
    let offsets = |it: &DeadLetters| (it.offsets.start.0..it.offsets.end.0).map(Offset);
    for (offset, letters) in waiting.iter().flat_map(|it| offsets(it).map(move |at| (at, it))) {
        let (offset_text, deliveries) = (offset.to_string(), letters.deliveries.to_string());
        let message = match letters.cause {
            Cause::Rejected => "Offset rejected by client.",
            Cause::DeliveryLimit => "Offset delivery count exceeded the threshold.",
        };
        let headers = [
            ("__dlq.errors.topic", &*topic),
            ("__dlq.errors.partition", &index),
            ("__dlq.errors.offset", &offset_text),
            ("__dlq.errors.group", queue.key.group()),
            ("__dlq.errors.delivery.count", &deliveries),
            ("__dlq.errors.message", message),
        ];
        let headers = headers.map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let bare_bytes =
            MAX_PLAIN_RECORD_OVERHEAD_BYTES + headers.map(plain_header_bytes).iter().sum::<usize>();
        // A record that the topic has no room for is left out, as one that is gone is.
        let fits = |it: &Original| HEADER_BYTES + bare_bytes + size_bytes(it) <= max_bytes;
        let original = originals.remove(&offset).filter(fits).unwrap_or_default();
        let is_full = batch.size() > HEADER_BYTES
            && batch.size() + bare_bytes + size_bytes(&original) > max_bytes.min(ROUND_BYTES);
        if offset >= end || is_full {
            end = end.min(offset);
            break;
        }
        let [key, value] = original.each_ref().map(Option::as_deref);
        batch.push_any(key, value, headers.iter().map(|&(name, value)| (name, Some(value))));
    }
    Ok((batch.finish(runtime::wall_clock_ms(), None), end))
}

fn size_bytes(original: &Original) -> usize {
    original.iter().flatten().map(Vec::len).sum()
}

/// Returns the offset before which it has all that the log has of `waiting`.
async fn copy(
    log: &Log,
    waiting: &[DeadLetters],
    max_bytes: usize,
    originals: &mut BTreeMap<Offset, Original>,
) -> Result<Offset> {
    let (first, last) = waiting.first().zip(waiting.last()).context("no record waits")?;
    let offsets = first.offsets.start..last.offsets.end;
    if offsets.start < log.start_offset() {
        return Ok(log.start_offset());
    }
    let request = StretchRequest {
        offsets,
        max_bytes: ROUND_BYTES,
        at_least_one: true,
        lists_batches: false,
        lists_aborted: false,
    };
    let (records, found) = log.read_stretch(&request).await?;
    let next_waiting = |from: Offset| {
        let next = waiting.get(waiting.partition_point(|it| it.offsets.end <= from));
        next.map_or(Offset(i64::MAX), |it| it.offsets.start.max(from))
    };
    let (bytes, mut copied_bytes) = (records.into_bytes().await?, 0);
    let mut rest = &bytes[..];
    while let Some(header) = BatchHeader::parse(rest) {
        let batch = rest.split_off(..header.size()).context("a batch is cut short")?;
        if next_waiting(header.base_offset) > header.last_offset()
            || header.is_control()
            || !crc_is_valid(batch)
        {
            continue;
        }
        runtime::yield_now().await;
        let mut expander = Expander::default();
        let Ok(mut open) = expander.open(&header, &batch[HEADER_BYTES..]) else { continue };
        while let Ok(Some(record)) = open.next_whole_record() {
            let parts = [record.key, record.value];
            let bytes = parts.iter().flatten().map(|part| part.len()).sum::<usize>();
            if next_waiting(record.offset) != record.offset || bytes > max_bytes {
                continue;
            } else if copied_bytes >= ROUND_BYTES {
                return Ok(record.offset);
            }
            copied_bytes += bytes + size_of::<Original>();
            originals.insert(record.offset, parts.map(|part| part.map(<[u8]>::to_vec)));
        }
    }
    Ok(found.offsets.end)
}
