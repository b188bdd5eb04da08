//! The second half of a pass: replacing runs of segments by what the sieve leaves of them.

use super::pass::{Pass, batches};
use super::sieve::{Fate, Sieve};
use super::{Compactor, PassError, Plan, Supervisor};
use crate::config::TopicConfig;
use crate::storage::{Cleaning, ClosedSegment, Replacement};
use crate::types::Offset;

impl Compactor {
    pub(super) async fn rewrite(
        &mut self,
        pass: &mut Pass<'_, impl Supervisor>,
        plan: &Plan,
        mapped_end: Offset,
    ) -> Result<(), PassError> {
        let mut sieve = Sieve::new(self, mapped_end);
        let mut left = plan.segments_before(mapped_end);
        while !left.is_empty() {
            let run = &left[..run_length(left, pass.config)];
            let rewriting = async {
                let replacement = sift(pass, &mut sieve, run).await?;
                finish(pass, run, replacement, sieve.purged_offset, mapped_end).await
            };
            let done_count = match rewriting.await {
                Ok(()) => run.len(),
                Err(error) if !pass.has_been_deleted(&run[0]) => return Err(error),
                Err(_) => left.partition_point(|segment| pass.has_been_deleted(segment)),
            };
            left = &left[done_count..];
        }
        Ok(())
    }
}

/// How many of the first segments are merged: as many as would make one, were nothing removed.
fn run_length(segments: &[ClosedSegment], config: &TopicConfig) -> usize {
    let limits = [config.segment_bytes, config.segment_index_bytes, config.segment_index_bytes];
    let (base_offset, mut sums) = (segments[0].offsets.start, [0; 3]);
    let fitting = segments.iter().take_while(|segment| {
        let sizes = [segment.size_bytes, segment.offset_index_bytes, segment.time_index_bytes];
        sums = std::array::from_fn(|kind| sums[kind] + sizes[kind]);
        let is_in_reach = segment.offsets.end - base_offset - 1 <= i32::MAX.into();
        sums.iter().zip(limits).all(|(&sum, limit)| sum <= limit)
            && (is_in_reach || segment.size_bytes == 0)
    });
    fitting.count().max(1)
}

/// A lone segment in which nothing changes is only read, and gets no replacement.
async fn sift(
    pass: &mut Pass<'_, impl Supervisor>,
    sieve: &mut Sieve<'_>,
    run: &[ClosedSegment],
) -> Result<Option<Replacement>, PassError> {
    sieve.begin_run(pass.supervisor);
    let mut replacement = if run.len() > 1 { Some(begin(pass, run, 0).await?) } else { None };
    for segment in run {
        let mut position = 0;
        while position < segment.size_bytes {
            let mut written_bytes = 0;
            for (header, body) in batches(&pass.read(segment, position).await?) {
                let fate = sieve.judge(pass, &header, body).await?;
                if replacement.is_none() && !matches!(fate, Fate::Kept) {
                    replacement = Some(begin(pass, run, position).await?);
                }
                let left = match &fate {
                    Fate::Kept => Some((&header, body)),
                    Fate::Rewritten(header, body) => Some((header, &body[..])),
                    Fate::Removed => None,
                };
                if let (Some(replacement), Some((header, body))) = (&mut replacement, left) {
                    replacement.append(header, body).await?;
                    written_bytes += header.size() as u64;
                }
                position += header.size() as u64;
                pass.turn.yield_if_over().await;
            }
            pass.supervisor.charge(written_bytes).await?;
        }
    }
    Ok(replacement)
}

/// A replacement that begins with the first `unchanged_bytes` of the run.
async fn begin(
    pass: &mut Pass<'_, impl Supervisor>,
    run: &[ClosedSegment],
    unchanged_bytes: u64,
) -> Result<Replacement, PassError> {
    let mut replacement = pass.log.begin_replacement(run, pass.config.index_interval_bytes).await?;
    while replacement.size_bytes() < unchanged_bytes {
        let mut bytes = pass.read(&run[0], replacement.size_bytes()).await?;
        bytes.truncate((unchanged_bytes - replacement.size_bytes()) as usize);
        for (header, body) in batches(&bytes) {
            replacement.append(&header, body).await?;
            pass.turn.yield_if_over().await;
        }
        pass.supervisor.charge(bytes.len() as u64).await?;
    }
    Ok(replacement)
}

async fn finish(
    pass: &mut Pass<'_, impl Supervisor>,
    run: &[ClosedSegment],
    replacement: Option<Replacement>,
    purged_offset: Option<Offset>,
    mapped_end: Offset,
) -> Result<(), PassError> {
    // A replica has been added or wiped since the run began.
    if purged_offset > Some(pass.supervisor.offset_on_every_replica()) {
        return Err(PassError::Interrupted);
    }
    let clean_end = run[run.len() - 1].offsets.end.min(mapped_end);
    let cleaning = Cleaning {
        first_dirty_offset: clean_end.max(pass.log.cleaning().first_dirty_offset),
        purged_offset: purged_offset.unwrap_or_default().max(pass.log.cleaning().purged_offset),
    };
    let bytes_before = run.iter().map(|segment| segment.size_bytes).sum();
    let bytes_after = replacement.as_ref().map_or(bytes_before, Replacement::size_bytes);
    match replacement {
        Some(replacement) => replacement.install(cleaning).await?,
        None => {
            pass.log.check_current(&run[0])?;
            pass.log.remember_cleaning(cleaning);
        }
    }
    pass.tally.bytes_before += bytes_before;
    pass.tally.bytes_after += bytes_after;
    Ok(())
}
