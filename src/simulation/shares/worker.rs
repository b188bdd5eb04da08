//! One share consumer: it takes records, judges them, and in the end leaves or vanishes.

use std::time::{Duration, Instant};

use harness::Batch;
use harness::shares::{Answer, Delivery, Moment, ShareMember, Verdict};
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::share_fetch_response::PartitionData;

use super::{DELIVERY_LIMIT, GROUP, JOBS, LOCK, Queue, is_poison, violation};
use crate::runtime::{self, sleep};
use crate::simulation::client::{Client, Target};
use crate::simulation::coverage::State;
use crate::simulation::history::{Invariant, Violation, require};
use crate::simulation::plan::{one_in, pick, up_to_ms};
use crate::types::PartitionId;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(700);
const COORDINATOR: Target = Target::GroupCoordinator(GROUP);
const RECORD_LIMIT_MODE: i8 = 1;

pub struct Worker<'a> {
    queue: &'a Queue,
    leader: Target,
    number: usize,
    client: Client,
    member: ShareMember,
    /// The offsets of the records that it has not answered for.
    held: Vec<i64>,
    next_heartbeat: Instant,
}

impl<'a> Worker<'a> {
    pub fn new(queue: &'a Queue, jobs: PartitionId) -> Self {
        let number = queue.next_serial();
        Self {
            queue,
            leader: Target::Leader(jobs),
            number,
            client: Client::new(&queue.stage),
            member: ShareMember::new(GROUP, number, JOBS, jobs.topic.0),
            held: Vec::new(),
            next_heartbeat: runtime::now(),
        }
    }

    pub async fn live(mut self) -> Result<(), Violation> {
        let (queue, retires) = (self.queue, runtime::now() + up_to_ms(pick(&[2000, 12_000])));
        while !queue.is_over.get() && (queue.is_calm.get() || runtime::now() < retires) {
            if runtime::now() >= self.next_heartbeat {
                self.heartbeat().await?;
            }
            if self.member.assigned.is_empty() {
                self.next_heartbeat = runtime::now();
                sleep(up_to_ms(300)).await;
            } else if !self.exchange().await? {
                self.held.clear();
                self.member.session_epoch = 0;
                sleep(up_to_ms(400)).await;
            } else if !self.held.is_empty() {
                // Long work lets a fault fall between a delivery and its verdict.
                let work = up_to_ms(pick(&[30, 700]));
                sleep(if one_in(15) { LOCK + up_to_ms(200) } else { work }).await;
            }
        }
        if one_in(2) && self.member.session_epoch > 0 {
            self.member.session_epoch = ShareMember::LEAVING;
            self.acknowledge().await?;
            self.member.epoch = ShareMember::LEAVING;
            self.heartbeat().await?;
        }
        Ok(())
    }

    async fn heartbeat(&mut self) -> Result<(), Violation> {
        let request = self.member.heartbeat();
        let reply =
            self.client.call_on(COORDINATOR, ShareMember::HEARTBEAT_VERSION, &request).await;
        self.next_heartbeat = runtime::now() + HEARTBEAT_INTERVAL;
        match reply {
            Some(reply) if reply.error_code == 0 => self.member.follow(reply),
            _ => {
                let expected = [UnknownMemberId, FencedMemberEpoch, GroupIdNotFound];
                match self.error_in(reply.map(|it| it.error_code), &expected, "a heartbeat")? {
                    Some(error) if expected.contains(&error) => self.member.epoch = 0,
                    _ => self.client.forget(COORDINATOR),
                }
            }
        }
        Ok(())
    }

    /// Returns whether its session goes on.
    async fn exchange(&mut self) -> Result<bool, Violation> {
        if !self.held.is_empty() && one_in(3) {
            self.acknowledge().await
        } else {
            self.fetch().await
        }
    }

    async fn acknowledge(&mut self) -> Result<bool, Violation> {
        let answers = self.judge();
        let request = self.member.acknowledge(&answers);
        let reply = self.client.call_on(self.leader, ShareMember::VERSION, &request).await;
        if self.is_failure(reply.as_ref().map(|it| it.error_code))? {
            return Ok(false);
        }
        let topics = reply.into_iter().flat_map(|reply| reply.responses);
        let partition = topics.flat_map(|topic| topic.partitions).next();
        self.note_outcome(&answers, partition.map(|it| it.error_code))
    }

    async fn fetch(&mut self) -> Result<bool, Violation> {
        let answers = self.judge();
        let mut request = self.member.fetch(&answers).with_max_wait_ms(pick(&[100, 700, 700]));
        (request.max_records, request.share_acquire_mode) =
            pick(&[(500, 0), (2, 0), (2, RECORD_LIMIT_MODE)]);
        let asked = self.queue.history.borrow().now();
        let reply = self.client.call_on(self.leader, ShareMember::VERSION, &request).await;
        // A change of shards can use up a delivery, and no error tells of it.
        if self.queue.stage.plan.shard_interval_ms > 0 {
            self.queue.history.borrow_mut().note_lost_reply();
        }
        if self.is_failure(reply.as_ref().map(|it| it.error_code))? {
            self.queue.history.borrow_mut().note_lost_reply();
            return Ok(false);
        }
        let topics = reply.into_iter().flat_map(|reply| reply.responses);
        let partition = topics.flat_map(|topic| topic.partitions).next();
        self.note_outcome(&answers, partition.as_ref().map(|it| it.acknowledge_error_code))?;
        let Some(partition) = partition else { return Ok(true) };
        if self.is_failure(Some(partition.error_code))? {
            self.queue.history.borrow_mut().note_lost_reply();
            return Ok(false);
        }
        self.take(partition, asked).map(|()| true)
    }

    fn take(&mut self, partition: PartitionData, asked: Moment) -> Result<(), Violation> {
        let batches = Batch::parse_all(&partition.records.unwrap_or_default());
        let batches = batches.map_err(|error| Invariant::NothingInvented.broken(error))?;
        batches.iter().try_for_each(|batch| self.queue.note_values(batch))?;
        for acquired in partition.acquired_records {
            for offset in acquired.first_offset..=acquired.last_offset {
                let delivery = Delivery { offset, count: acquired.delivery_count };
                tracing::info!("worker {} gets {delivery:?}", self.number);
                let holds =
                    |batch: &Batch| (batch.base_offset..batch.next_offset()).contains(&offset);
                require!(NoneSkipped, batches.iter().any(holds), "{delivery:?} lacks its record");
                self.queue
                    .history
                    .borrow_mut()
                    .note_delivery(delivery, asked)
                    .map_err(violation)?;
                self.queue.coverage.note(State::DeliveryLimit, delivery.count == DELIVERY_LIMIT);
                self.held.push(offset);
            }
        }
        Ok(())
    }

    fn judge(&mut self) -> Vec<Answer> {
        use Verdict::{Accept, Reject, Release};
        let mut answers = Vec::<Answer>::new();
        for offset in self.held.drain(..) {
            let verdict = match is_poison(offset) {
                true => pick(&[Release, Release, Release, Release, Release, Reject]),
                false => pick(&[Accept, Accept, Accept, Accept, Accept, Release]),
            };
            self.queue.history.borrow_mut().note_verdict(offset, verdict);
            match answers.last_mut() {
                Some((_, offsets, last)) if *last == verdict && offsets.end() + 1 == offset => {
                    *offsets = *offsets.start()..=offset;
                }
                _ => answers.push((0, offset..=offset, verdict)),
            }
        }
        answers
    }

    /// Returns whether the answers were confirmed or refused, which leaves no doubt.
    fn note_outcome(&self, answers: &[Answer], code: Option<i16>) -> Result<bool, Violation> {
        if answers.is_empty() {
            return Ok(true);
        }
        require!(NoFalseAlarm, code.is_some(), "a reply says nothing of {answers:?}");
        let error = self.error_in(code, &[InvalidRecordState], "an acknowledgement")?;
        tracing::info!("worker {} has {error:?} for {answers:?}", self.number);
        self.queue.coverage.note(State::LockLost, error == Some(InvalidRecordState));
        let history = &mut *self.queue.history.borrow_mut();
        for (_, offsets, verdict) in answers {
            match error {
                None => offsets.clone().for_each(|it| history.note_confirmation(it, *verdict)),
                Some(InvalidRecordState) => {
                    offsets.clone().for_each(|it| history.note_refusal(it, *verdict));
                }
                Some(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    fn is_failure(&self, code: Option<i16>) -> Result<bool, Violation> {
        let expected = [ShareSessionNotFound, InvalidShareSessionEpoch];
        Ok(self.error_in(code, &expected, "a request of a session")?.is_some())
    }

    /// Without a code there was no reply. An error must be expected, or one that clients retry.
    fn error_in(
        &self,
        code: Option<i16>,
        expected: &[ResponseError],
        what: &str,
    ) -> Result<Option<ResponseError>, Violation> {
        let Some(error) = code.map_or(Some(NetworkException), ResponseError::try_from_code) else {
            return Ok(None);
        };
        tracing::info!("worker {}: {what} got {error:?}", self.number);
        require!(
            NoFalseAlarm,
            expected.contains(&error) || error.is_retriable(),
            "{what}: {error:?}"
        );
        Ok(Some(error))
    }
}
