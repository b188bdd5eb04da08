//! What a member says of the records that it holds.

use std::ops::Range;
use std::time::Instant;

use kafka_protocol::ResponseError::{CoordinatorNotAvailable, InvalidRecordState, InvalidRequest};

use super::{Cause, Holder, SPANS_ALWAYS_TAKEN, SharePartition, State};
use crate::config::DeliveryConfig;
use crate::protocol::ApiError;
use crate::types::Offset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// There was no record at the offset, or only a marker.
    Gap,
    Accept,
    Release,
    Reject,
    Renew,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Acknowledgement {
    pub offsets: Range<Offset>,
    pub verdict: Verdict,
}

impl SharePartition {
    /// Applies all of them or none. They are in order and disjoint. As in Kafka, whatever is said of
    /// records before the window is taken as true.
    pub fn acknowledge(
        &mut self,
        holder: Holder,
        acknowledgements: &[Acknowledgement],
        now: Instant,
        config: &DeliveryConfig,
    ) -> Result<(), ApiError> {
        for acknowledgement in acknowledgements.iter().filter(|it| it.offsets.end > self.start) {
            self.check_holds(holder, &acknowledgement.offsets)?;
            if acknowledgement.verdict == Verdict::Renew && !config.allows_renewal {
                let message = "The group has share.renew.acknowledge.enable turned off.";
                return Err(ApiError::new(InvalidRecordState, message));
            }
        }
        let verdicts = acknowledgements.iter().map(|it| (it.offsets.clone(), it.verdict));
        self.revise(verdicts, |span, verdict| match verdict {
            Verdict::Gap => span.state = State::Archived,
            Verdict::Accept => span.state = State::Acknowledged,
            Verdict::Release => span.release(config),
            Verdict::Reject => span.give_up(Cause::Rejected, config),
            Verdict::Renew => {
                span.state = State::Acquired { holder, until: now + config.lock_duration };
            }
        });
        Ok(())
    }

    /// The same while memory is short: it refuses to splinter the window further.
    pub fn acknowledge_sparingly(
        &mut self,
        holder: Holder,
        acknowledgements: &[Acknowledgement],
        now: Instant,
        config: &DeliveryConfig,
    ) -> Result<(), ApiError> {
        let mut trial = self.clone();
        trial.acknowledge(holder, acknowledgements, now, config)?;
        if trial.spans.len() > self.spans.len().max(SPANS_ALWAYS_TAKEN) {
            let message = "The broker has no memory to track these records one by one.";
            return Err(ApiError::new(CoordinatorNotAvailable, message));
        }
        *self = trial;
        Ok(())
    }

    fn check_holds(&self, holder: Holder, offsets: &Range<Offset>) -> Result<(), ApiError> {
        if offsets.end > self.end() && !self.spans.is_empty() {
            return Err(ApiError::new(InvalidRequest, "No record that late has been delivered."));
        }
        let first = self.spans.partition_point(|span| span.end <= offsets.start);
        let mut spans = self.spans[first..].iter().take_while(|span| span.first < offsets.end);
        if self.spans.is_empty() || !spans.all(|span| span.is_held_by(holder)) {
            let message = "The member does not hold these records. Its lock may have expired.";
            return Err(ApiError::new(InvalidRecordState, message));
        }
        Ok(())
    }
}
