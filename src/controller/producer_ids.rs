//! Pure: producer ids are reserved in blocks. What a broker has not used when it stops is skipped.

use std::ops::Range;

use super::Draft;
use crate::metadata::Record;
use crate::types::ProducerId;

pub const BLOCK_IDS: i64 = 1000;

pub fn reserve_block(draft: &mut Draft) -> Range<i64> {
    let first = draft.image().next_producer_id().0;
    let block = first..first + BLOCK_IDS;
    draft.add(Record::ProducerIds { next: ProducerId(block.end) });
    block
}
