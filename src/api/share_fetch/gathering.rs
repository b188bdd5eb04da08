//! Visiting a session's partitions until one of them has records, or the wait is over.

use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;

use super::Response;
use crate::api::Context;
use crate::api::access::Access;
use crate::api::fetch::GATHERING_PAUSE;
use crate::network::Permit;
use crate::protocol::AclOperation::Read;
use crate::protocol::TopicKey;
use crate::runtime;
use crate::sharing::{Appetite, Caller, Errand, Fetched, Report, Session, Stop, Wanted, tour};

/// The partitions of one round. With a backlog the first few fill the reply, however many have one.
const WANTED_AT_ONCE: usize = 128;

pub struct Terms {
    pub appetite: Appetite,
    pub max_bytes: usize,
    pub min_bytes: usize,
    pub max_wait: Duration,
}

pub struct Gathering<'a> {
    pub context: &'a Context,
    pub session: &'a Session,
    pub caller: Caller,
    pub terms: Terms,
    pub response: &'a mut Response,
}

/// What a round has found.
#[derive(Default)]
struct Findings {
    ends_wait: bool,
    measured_bytes: usize,
}

impl Gathering<'_> {
    /// The first round takes the `acknowledging` stops along.
    pub async fn run(mut self, mut acknowledging: Vec<Stop>, permit: Permit) {
        let Terms { appetite, max_bytes, min_bytes, max_wait } = self.terms;
        if appetite.records <= 0 || max_bytes == 0 {
            self.round(&[], acknowledging, false).await;
            return;
        }
        // A wait holds no more of the request than its session is charged for.
        let charged = self.session.state().partition_count() + WANTED_AT_ONCE;
        let may_wait = min_bytes > 0 && self.response.partitions.len() <= charged;
        let max_wait = if may_wait { max_wait } else { Duration::ZERO };
        let (deadline, mut permit) = (runtime::now() + max_wait, Some(permit));
        let (mut measures, mut visited) = (min_bytes > 1 && !max_wait.is_zero(), 0);
        loop {
            let (wanted, due) =
                self.session.wanted(if measures { charged } else { WANTED_AT_ONCE });
            let found = self.round(&wanted, std::mem::take(&mut acknowledging), measures).await;
            if found.ends_wait || self.caller.is_gone() || self.session.state().has_only_failures()
            {
                return;
            }
            drop(permit.take());
            let is_late = runtime::now() >= deadline;
            if measures {
                measures = found.measured_bytes < min_bytes && !is_late;
                if measures {
                    runtime::sleep(GATHERING_PAUSE).await;
                    measures = self.wait(deadline, false).await;
                }
                continue;
            }
            visited += wanted.len();
            if is_late && (due == wanted.len() || visited >= charged) {
                return;
            } else if self.session.state().has_due() {
                runtime::yield_now().await;
            } else if self.wait(deadline, min_bytes == 1).await {
                measures = min_bytes > 1;
            } else {
                return;
            }
        }
    }

    async fn wait(&self, deadline: Instant, takes_at_once: bool) -> bool {
        self.session.wait(deadline, takes_at_once, self.context.share_sessions.hang_up()).await
    }

    /// `acknowledging` is in the order of its partitions.
    async fn round(
        &mut self,
        wanted: &[Wanted],
        mut acknowledging: Vec<Stop>,
        only_measures: bool,
    ) -> Findings {
        let shard = &self.context.shard;
        // Anew in each round, so that a right which was revoked during the wait yields no records.
        let access = Access::new(shard, &self.context.requester, ApiKey::ShareFetch);
        let (mut stops, mut found) = (Vec::with_capacity(wanted.len()), Findings::default());
        for &it in wanted {
            let partition = it.partition;
            let route = access.route(shard, Read, &TopicKey::Id(partition.topic));
            match route.and_then(|route| route.locate(partition.index)) {
                Ok((_, owner)) => {
                    let place = acknowledging.binary_search_by_key(&partition, |it| it.partition);
                    let taken =
                        place.map(|at| std::mem::take(&mut acknowledging[at].acknowledgements));
                    let acknowledgements = taken.unwrap_or_default();
                    stops.push(Stop { partition, owner, acknowledgements, wanted: Some(it) });
                }
                Err(error) => self.note(it, Fetched::Failed(error), &mut found),
            }
        }
        stops.extend(acknowledging.into_iter().filter(|stop| !stop.acknowledgements.is_empty()));

        let Terms { appetite, max_bytes, .. } = self.terms;
        let errand = Errand::new(self.caller.clone(), appetite, max_bytes);
        let reports = tour(shard, Errand { only_measures, ..errand }, stops).await;
        for Report { partition, acknowledge_error, fetched } in reports {
            if acknowledge_error.is_some() {
                let entry = self.response.partitions.entry(partition).or_default();
                entry.acknowledge_error = acknowledge_error;
            }
            if let Some((wanted, fetched)) = fetched {
                self.note(wanted, fetched, &mut found);
            }
        }
        found
    }

    fn note(&mut self, wanted: Wanted, fetched: Fetched, found: &mut Findings) {
        let news = self.session.state().note(wanted, &fetched);
        found.ends_wait |= news.ends_wait;
        if let Fetched::Measured { bytes } = fetched {
            found.measured_bytes += bytes;
        }
        if !news.belongs_in_reply {
            return;
        }
        let entry = self.response.partitions.entry(wanted.partition).or_default();
        entry.error = if let Fetched::Failed(error) = fetched { Some(error) } else { None };
        if let Fetched::Delivery { records, acquired } = fetched {
            (entry.records_bytes, entry.records) = (records.bytes, records.pieces);
            entry.acquired = acquired;
        }
    }
}
