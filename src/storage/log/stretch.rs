//! Reading the batches that hold a range of offsets, and learning their bounds without their records.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_protocol::ResponseError;

use super::reader::{Goal, SegmentReader};
use super::{AbortedTransaction, Log, Records};
use crate::record::BatchHeader;
use crate::storage::error::StorageError;
use crate::types::Offset;

pub struct StretchRequest {
    /// Not empty, and not past the high watermark.
    pub offsets: Range<Offset>,
    pub max_bytes: usize,
    /// Whether the first batch is returned whatever its size.
    pub at_least_one: bool,
    /// These two may take a look at every batch's header.
    pub lists_batches: bool,
    /// The offsets must then not be past the last stable one.
    pub lists_aborted: bool,
}

#[derive(Default)]
pub struct StretchBounds {
    /// From the first batch's start to the last one's end. The offsets from the first wanted one up
    /// to it are a gap, which may reach far past the last.
    pub offsets: Range<Offset>,
    pub batch_starts: Vec<Offset>,
    /// The batches of aborted transactions, without their markers.
    pub aborted: Vec<Range<Offset>>,
}

impl Log {
    /// Stops early at the end of a segment, and at `max_bytes`.
    pub async fn read_stretch(
        &self,
        request: &StretchRequest,
    ) -> Result<(Records, StretchBounds), ResponseError> {
        let Range { start, end } = request.offsets;
        loop {
            let before = self.layout_version();
            let found = (self.state.borrow().segments_from(start).next())
                .map(|segment| (SegmentReader::new(self, segment), segment.end_offset()));
            let Some((mut reader, segment_end)) = found else { return Ok(gap_until(end)) };
            let end = end.min(segment_end);
            let mut aborted = Ok(Vec::new());
            if request.lists_aborted && self.state.borrow().transactions.is_some() {
                aborted = Box::pin(self.aborted_between(start, end)).await;
            }
            let listed = aborted.as_deref().unwrap_or_default();
            let result = read_within(&mut reader, request, end, listed).await;
            if self.layout_version().0 != before.0 {
                return Err(ResponseError::NotLeaderOrFollower);
            } else if !reader.await_successor().await && self.layout_version() == before {
                return aborted.and(self.judge(&reader, result));
            }
        }
    }
}

fn gap_until(offset: Offset) -> (Records, StretchBounds) {
    (Records::default(), StretchBounds { offsets: offset..offset, ..StretchBounds::default() })
}

async fn read_within(
    reader: &mut SegmentReader<'_>,
    request: &StretchRequest,
    end: Offset,
    aborted: &[AbortedTransaction],
) -> Result<(Records, StretchBounds), StorageError> {
    let first = reader.seek(Goal::Offset(request.offsets.start)).await?;
    let first_header = reader.header_at(first.start).await?;
    let (base_offset, first_batch_bytes) = (first_header.base_offset, first_header.size());
    if base_offset >= end || (first_batch_bytes > request.max_bytes && !request.at_least_one) {
        return Ok(gap_until(base_offset));
    }
    let (mut last, mut last_header) = (first.clone(), first_header);
    if first_header.last_offset() + 1 < end {
        let limit = first.end.max(first.start + request.max_bytes as u64);
        last = reader.seek(Goal::Offset(end + -1)).await?;
        if last.end > limit {
            last = reader.seek(Goal::Position(limit)).await?;
        }
        last_header = reader.header_at(last.start).await?;
        if last.end > limit || last_header.base_offset >= end {
            last = reader.seek(Goal::Position(last.start - 1)).await?;
            last_header = reader.header_at(last.start).await?;
        }
    }

    let offsets = base_offset..last_header.last_offset() + 1;
    let mut bounds = StretchBounds { offsets, ..StretchBounds::default() };
    if request.lists_batches || !aborted.is_empty() {
        let by_end = aborted.iter().map(|it| ((it.producer_id, it.last_offset), it.first_offset));
        let by_end = BTreeMap::from_iter(by_end);
        let is_aborted = |header: &BatchHeader| {
            let next = by_end.range((header.producer_id, header.base_offset)..).next();
            next.is_some_and(|(&(producer_id, _), &first_offset)| {
                producer_id == header.producer_id && first_offset <= header.last_offset()
            })
        };
        let listing = reader.scan(first.start, |header, span| {
            bounds.batch_starts.push(header.base_offset);
            if header.is_transactional() && !header.is_control() && is_aborted(header) {
                bounds.aborted.push(header.base_offset..header.last_offset() + 1);
            }
            span.end >= last.end
        });
        Box::pin(listing).await?;
    }
    let (pieces, bytes) = (reader.pieces(first.start..last.end)?, last.end - first.start);
    Ok((Records { pieces, bytes: bytes as usize, first_batch_bytes, ..Records::default() }, bounds))
}
