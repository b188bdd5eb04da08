//! The first half of a pass: finding each dirty key's latest offset.

use super::pass::{Group, Pass, batches, read_group};
use super::{Compactor, PassError, Plan, Supervisor};
use crate::record::BatchHeader;
use crate::storage::ClosedSegment;
use crate::types::Offset;

impl Compactor {
    /// Returns where the mapped records end, which may be inside a batch.
    pub(super) async fn map_keys(
        &mut self,
        pass: &mut Pass<'_, impl Supervisor>,
        plan: &Plan,
    ) -> Result<Offset, PassError> {
        let dirty = plan.dirty_offsets();
        for () in self.map.clear((dirty.end - dirty.start) as u64) {
            pass.turn.yield_if_over().await;
        }
        for segment in plan.dirty_segments() {
            match self.map_segment(pass, segment, dirty.start).await {
                Ok(Some(first_unmapped)) => return Ok(first_unmapped),
                Err(error) if !pass.has_been_deleted(segment) => return Err(error),
                _ => {}
            }
        }
        Ok(dirty.end)
    }

    /// Like the next, it returns the offset of the record that found the map full.
    async fn map_segment(
        &mut self,
        pass: &mut Pass<'_, impl Supervisor>,
        segment: &ClosedSegment,
        from: Offset,
    ) -> Result<Option<Offset>, PassError> {
        let mut position = 0;
        while position < segment.size_bytes {
            let bytes = pass.read(segment, position).await?;
            position += bytes.len() as u64;
            for (header, body) in batches(&bytes) {
                let has_dirty_keys = header.last_offset() >= from && !header.is_control();
                if !has_dirty_keys || pass.is_aborted(&header).await? {
                    pass.turn.yield_if_over().await;
                } else if let Some(offset) = self.map_batch(pass, &header, body, from).await? {
                    return Ok(Some(offset));
                }
            }
        }
        Ok(None)
    }

    async fn map_batch(
        &mut self,
        pass: &mut Pass<'_, impl Supervisor>,
        header: &BatchHeader,
        body: &[u8],
        from: Offset,
    ) -> Result<Option<Offset>, PassError> {
        let (mut batch, mut group) = (self.expander.open(header, body)?, Group::new());
        while read_group(&mut batch, &self.map, &mut group)? {
            for &(record, hash) in &group {
                if let Some(key) = record.key
                    && record.offset >= from
                    && !self.map.insert(key, hash, record.offset)?
                {
                    return Ok(Some(record.offset));
                }
            }
            pass.turn.yield_if_over().await;
        }
        Ok(None)
    }
}
