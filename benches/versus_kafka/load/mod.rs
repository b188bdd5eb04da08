//! The load generator: every producer and consumer of a row, on one thread round one epoll.

mod batches;
mod committers;
mod connection;
mod consumer;
mod producer;
mod sharers;
mod tunnel;
mod wire;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use harness::Codec;
use hdrhistogram::Histogram;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, ppoll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::prctl::set_timerslack;
use rustls::ClientConfig;
use uuid::Uuid;

pub use self::batches::{json_like, take_checked};
pub use self::committers::Committers;
use self::connection::Connection;
use self::consumer::Consumer;
pub use self::producer::MOST_IN_FLIGHT;
use self::producer::Producer;
pub use self::sharers::Sharers;

/// A broker that acknowledges and delivers nothing for this long has failed the run.
const STALL_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_SLEEP_MS: u16 = 1000;

/// The partitions that each broker leads.
pub type Leaders = BTreeMap<SocketAddr, Vec<usize>>;

/// Who sends and reads what.
#[derive(Clone, Copy)]
pub struct Shape {
    pub partitions: usize,
    pub producers: usize,
    pub requests_in_flight: usize,
    /// Each goes to a different partition.
    pub batches_per_request: usize,
    pub records_per_batch: usize,
    pub value_bytes: usize,
    pub keyed: bool,
    pub codec: Codec,
    /// Of all producers together. `None` is as fast as the broker answers.
    pub requests_per_second: Option<u32>,
    /// Each reads the whole topic from its start.
    pub consumers: usize,
}

impl Shape {
    fn records_per_request(&self) -> u64 {
        (self.batches_per_request * self.records_per_batch) as u64
    }
}

/// Producers stop at whichever of these they reach first.
#[derive(Clone, Copy)]
pub struct Bound {
    pub duration: Duration,
    pub bytes: u64,
}

impl Bound {
    pub fn bytes(bytes: u64) -> Self {
        Self { duration: Duration::MAX, bytes }
    }
}

/// What one stretch of load did. Bytes are those of whole batches.
pub struct Tally {
    pub elapsed: Duration,
    pub produced_bytes: u64,
    pub acknowledged_records: u64,
    pub delivered_records: u64,
    pub delivered_bytes: u64,
    pub latency_ns: Histogram<u64>,
}

impl Tally {
    pub fn new() -> Result<Self> {
        Ok(Self {
            elapsed: Duration::ZERO,
            produced_bytes: 0,
            acknowledged_records: 0,
            delivered_records: 0,
            delivered_bytes: 0,
            latency_ns: Histogram::new_with_max(2 * STALL_LIMIT.as_nanos() as u64, 3)?,
        })
    }

    fn record_latency(&mut self, latency: Duration) {
        self.latency_ns.saturating_record(latency.as_nanos() as u64);
    }
}

pub struct Generator {
    shape: Shape,
    /// An event's number is an index into the producers, and then the consumers.
    epoll: Epoll,
    producers: Vec<Producer>,
    consumers: Vec<Consumer>,
    /// For each partition, the end of what is acknowledged.
    end_offsets: Vec<i64>,
    /// Records that the topic holds and that each consumer has yet to read.
    backlog_records: u64,
}

/// The state of one call of `Generator::run`.
struct Stretch {
    bound: Bound,
    started: Instant,
    started_unix: Duration,
    issued_requests: u64,
    tally: Tally,
}

impl Stretch {
    fn admits(&self, due: Instant) -> bool {
        due - self.started < self.bound.duration && self.tally.produced_bytes < self.bound.bytes
    }

    fn issue(&mut self, producer: &mut Producer, due: Instant) {
        let timestamp_ms = (self.started_unix + (due - self.started)).as_millis() as i64;
        self.tally.produced_bytes += producer.issue(due, timestamp_ms);
        self.issued_requests += 1;
    }
}

impl Generator {
    /// `end_offsets` says what the topic holds already. A producer has a connection to each
    /// leader. Consumers and fixed rates are for a single broker.
    pub fn connect(
        leaders: &Leaders,
        tls: Option<&Arc<ClientConfig>>,
        topic_id: Uuid,
        shape: Shape,
        producer_ids: &[i64],
        end_offsets: Vec<i64>,
    ) -> Result<Self> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        let mut connections = 0;
        let mut connect = |address| {
            let connection = Connection::open(address, tls)?;
            let flags = EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT | EpollFlags::EPOLLET;
            epoll.add(&connection, EpollEvent::new(flags, connections))?;
            connections += 1;
            anyhow::Ok(connection)
        };
        let mut random = fastrand::Rng::with_seed(1);
        let templates = batches::templates(&shape, &mut random);
        let (mut producers, mut consumers) = (Vec::new(), Vec::new());
        for (&address, led) in leaders {
            for &id in producer_ids {
                let connection = connect(address)?;
                producers.push(Producer::new(
                    connection,
                    id,
                    topic_id,
                    led,
                    shape,
                    &templates,
                    &mut random,
                ));
            }
        }
        for &address in leaders.keys().cycle().take(shape.consumers) {
            consumers.push(Consumer::new(connect(address)?, topic_id, shape.partitions)?);
        }
        let backlog_records = end_offsets.iter().sum::<i64>() as u64;
        Ok(Self { shape, epoll, producers, consumers, end_offsets, backlog_records })
    }

    pub fn end_offsets(&self) -> &[i64] {
        &self.end_offsets
    }

    /// Produces up to `bound`, then waits until all is acknowledged and every consumer has it.
    pub fn run(&mut self, bound: Bound) -> Result<Tally> {
        let offsets_before: i64 = self.end_offsets.iter().sum();
        // By default the kernel may wake a sleeper 50 µs late, which would count as latency.
        set_timerslack(1)?;
        let outcome = self.drive(bound);
        set_timerslack(0)?;
        let tally = outcome?;
        self.backlog_records = 0;
        // A batch that is taken for a retry is acknowledged without being written.
        let appended = self.end_offsets.iter().sum::<i64>() - offsets_before;
        ensure!(
            appended as u64 == tally.acknowledged_records,
            "{} records were acknowledged, but the offsets grew by {appended}",
            tally.acknowledged_records
        );
        Ok(tally)
    }

    fn drive(&mut self, bound: Bound) -> Result<Tally> {
        let mut events = vec![EpollEvent::empty(); self.producers.len() + self.consumers.len()];
        let mut stretch = Stretch {
            bound,
            tally: Tally::new()?,
            started: Instant::now(),
            started_unix: SystemTime::UNIX_EPOCH.elapsed()?,
            issued_requests: 0,
        };
        for number in 0..events.len() {
            self.serve(number, EpollFlags::empty(), &mut stretch)?;
        }
        let mut progress = (0, stretch.started);
        loop {
            let next_due = self.issue_due_requests(&mut stretch)?;
            let Tally { acknowledged_records, delivered_records, .. } = stretch.tally;
            let issued_records = stretch.issued_requests * self.shape.records_per_request();
            let owed = (self.backlog_records + issued_records) * self.consumers.len() as u64;
            if next_due.is_none()
                && acknowledged_records == issued_records
                && delivered_records == owed
            {
                stretch.tally.elapsed = stretch.started.elapsed();
                return Ok(stretch.tally);
            }
            if acknowledged_records + delivered_records > progress.0 {
                progress = (acknowledged_records + delivered_records, Instant::now());
            }
            ensure!(
                progress.1.elapsed() < STALL_LIMIT,
                "the broker stalled: {acknowledged_records} of {issued_records} records are \
                 acknowledged, {delivered_records} of {owed} delivered"
            );
            let ready = match self.wait(next_due, &mut events) {
                Err(Errno::EINTR) => 0,
                ready => ready?,
            };
            for event in &events[..ready] {
                self.serve(event.data() as usize, event.events(), &mut stretch)?;
            }
        }
    }

    /// At a fixed rate, sends what is due. Returns when to call again, unless only a reply can
    /// bring more to send.
    fn issue_due_requests(&mut self, stretch: &mut Stretch) -> Result<Option<Instant>> {
        let Some(rate) = self.shape.requests_per_second else { return Ok(None) };
        loop {
            let due = stretch.started + Duration::from_secs(stretch.issued_requests) / rate;
            let producer =
                &mut self.producers[stretch.issued_requests as usize % self.shape.producers];
            if !stretch.admits(due) || !producer.has_room() {
                return Ok(None);
            }
            if due > Instant::now() {
                return Ok(Some(due));
            }
            stretch.issue(producer, due);
            producer.flush()?;
        }
    }

    fn wait(&self, until: Option<Instant>, events: &mut [EpollEvent]) -> nix::Result<usize> {
        let Some(until) = until else { return self.epoll.wait(events, LONGEST_SLEEP_MS) };
        // epoll's own timeout counts whole milliseconds.
        let timeout = until.saturating_duration_since(Instant::now());
        let watched = PollFd::new(self.epoll.0.as_fd(), PollFlags::POLLIN);
        match ppoll(&mut [watched], Some(timeout.into()), None)? {
            0 => Ok(0),
            _ => self.epoll.wait(events, PollTimeout::ZERO),
        }
    }

    fn serve(&mut self, number: usize, ready: EpollFlags, stretch: &mut Stretch) -> Result<()> {
        let readable = ready.contains(EpollFlags::EPOLLIN);
        if let Some(index) = number.checked_sub(self.producers.len()) {
            let consumer = &mut self.consumers[index];
            if readable {
                consumer.connection.mark_readable();
                let paced = self.shape.requests_per_second.map_or(&[][..], |_| &self.producers);
                consumer.receive(paced, &mut stretch.tally)?;
            }
            return consumer.flush();
        }
        let producer = &mut self.producers[number];
        if readable {
            producer.connection.mark_readable();
            producer.receive(&mut self.end_offsets, &mut stretch.tally)?;
        }
        if self.shape.requests_per_second.is_none() {
            let now = Instant::now();
            while producer.has_room() && stretch.admits(now) {
                stretch.issue(producer, now);
            }
        }
        producer.flush()
    }
}
