//! The life of a connection.
//!
//! A Produce holds up its connection only until its batches are queued in order at their shards.
//! Any other request starts when all earlier replies have left, and nothing is read until its own
//! has. So replies leave in order, and no client can see effects out of order.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;
use slab::Slab;

use super::admission::Kind;
use super::frames::Frames;
use super::meter::{Lap, Meter};
use super::reply::UNCOUNTED_REPLY_BYTES;
use super::{Admission, Closing, ClosingLog, LaterReply, Permit, Replies, Service, Stream};
use crate::protocol::Request;
use crate::runtime::{self, Signal, first};
use crate::types::limits::MAX_PRODUCES_IN_FLIGHT;

/// How long a closing connection waits for the replies that it still owes.
const FAREWELL: Duration = Duration::from_secs(5);

/// The connections of one shard.
pub struct Connections {
    admission: Admission,
    pub replies: Replies,
    pub meter: Rc<Meter>,
    pub log: ClosingLog,
    max_request_bytes: usize,
    max_idle: Option<Duration>,
    /// Weak, since a pending reply holds the shard that holds this: a socket must close with its task.
    open: RefCell<Slab<Weak<Connection>>>,
    stopping: Cell<bool>,
    sweeping: Cell<bool>,
    one_closed: Signal,
}

struct Connection {
    socket: Stream,
    /// How many sweeps in a row have found that nothing happened.
    quiet_sweeps: Cell<u32>,
    stop: Signal,
    is_spared: bool,
    is_evicted: Cell<bool>,
    /// Produce requests whose replies have not left: first `appending`, then `unsent`.
    in_flight: Cell<usize>,
    appending: RefCell<VecDeque<(LaterReply, Permit, Lap)>>,
    unsent: RefCell<Unsent>,
    has_appending: Signal,
    has_unsent: Signal,
    has_much_unsent: Signal,

    has_room: Signal,
}

#[derive(Default)]
struct Unsent {
    frames: Vec<Bytes>,
    weight: usize,
    bytes: usize,
    /// Once they are more than a little.
    held: Option<Permit>,
}

impl Connections {
    pub fn new(
        admission: Admission,
        replies: Replies,
        max_request_bytes: usize,
        max_idle: Option<Duration>,
    ) -> Self {
        let (open, stopping, sweeping, one_closed) = Default::default();
        Self {
            admission,
            replies,
            meter: Rc::default(),
            log: ClosingLog::default(),
            max_request_bytes,
            max_idle,
            open,
            stopping,
            sweeping,
            one_closed,
        }
    }

    /// `received` has been read from the socket already.
    pub async fn serve(self: Rc<Self>, socket: Stream, received: BytesMut, service: impl Service) {
        if self.stopping.get() {
            return;
        }
        let peer = socket.peer_address().ok();
        let connection = Rc::new(Connection::new(socket, service.is_spared()));
        let key = self.open.borrow_mut().insert(Rc::downgrade(&connection));
        self.meter.note_opened();

        if let Some(max_idle) = self.max_idle
            && !self.sweeping.replace(true)
        {
            runtime::spawn(self.clone().close_idle(max_idle));
        }

        let interruption = async {
            connection.stop.wait().await;
            match (self.stopping.get(), connection.is_evicted.get()) {
                (true, _) => Closing::Stopping,
                (_, true) => Closing::Evicted,
                _ => Closing::Idle,
            }
        };
        let reading = async {
            let closing = first(self.read(&connection, received, &service), interruption).await;
            runtime::timeout(FAREWELL, connection.at_most_in_flight(0)).await;
            closing
        };
        // Each poll goes through these in order, so one stage need not wake the next.
        let closing = service
            .quotas()
            .timed(pin!(first(
                reading,
                first(
                    connection.complete(&self.replies, &self.meter),
                    connection.send(&self.replies)
                )
            )))
            .await;
        self.log.note(peer, &closing);
        connection.socket.close().await;
        self.open.borrow_mut().remove(key);
        self.meter.note_closed(&closing);
        self.one_closed.raise();
    }

    /// Reads no more requests, answers the Produce requests in flight, and closes every connection.
    pub async fn close_all(&self) {
        self.stopping.set(true);
        for connection in self.open.borrow().iter().filter_map(|(_, it)| it.upgrade()) {
            connection.stop.raise();
        }
        while !self.open.borrow().is_empty() {
            self.one_closed.wait().await;
        }
    }

    /// The rank of each connection that may be evicted. Those that are leaving already come first.
    pub fn idleness(&self) -> Vec<(bool, u32)> {
        self.evictable().iter().map(|connection| connection.idleness()).collect()
    }

    pub fn close_idlest(&self, count: usize) {
        let mut connections = self.evictable();
        connections.sort_by_key(|connection| connection.idleness());
        for connection in connections.iter().rev().take(count) {
            connection.is_evicted.set(true);
            connection.stop.raise();
        }
    }

    fn evictable(&self) -> Vec<Rc<Connection>> {
        let open = self.open.borrow();
        open.iter().filter_map(|(_, it)| it.upgrade()).filter(|it| !it.is_spared).collect()
    }

    /// Runs while any is open. It looks a few times in each period, which spares every request a timer.
    async fn close_idle(self: Rc<Self>, max_idle: Duration) {
        const SWEEPS: u32 = 8;
        while !self.open.borrow().is_empty() {
            runtime::sleep(max_idle / SWEEPS).await;
            for connection in self.open.borrow().iter().filter_map(|(_, it)| it.upgrade()) {
                connection.quiet_sweeps.update(|count| count + 1);
                if connection.quiet_sweeps.get() > SWEEPS {
                    connection.stop.raise();
                }
            }
        }
        self.sweeping.set(false);
    }

    async fn read(
        &self,
        connection: &Connection,
        received: BytesMut,
        service: &impl Service,
    ) -> Closing {
        let mut frames = Frames::new(&connection.socket, &connection.quiet_sweeps, received);
        // Kept from request to request, so that the kernel is asked only once.
        let mut watching = None;
        let mut step = async || {
            service.quotas().wait_out_pause().await;
            connection.at_most_in_flight(MAX_PRODUCES_IN_FLIGHT - 1).await;
            let key = frames.begin(self.max_request_bytes).await?;
            if let Some(admitted) = connection.socket.admitted()
                && admitted.is_renewed_by(key)?
            {
                connection.at_most_in_flight(0).await;
                let (received, image) = (frames.received(), || service.image());
                return Box::pin(admitted.renew(&connection.socket, received, &image)).await;
            }
            let kind = Kind::of(key);
            if kind == Kind::Produce {
                let (frame, mut permit) = frames.finish(self.admission.lane(kind)).await?;
                let request = Request::parse(frame)?;
                let lap = Lap::begin(&request);
                let reply = service.produce(request).await?;
                permit.grow(reply.added_bytes);
                connection.in_flight.update(|count| count + reply.weight());
                connection.appending.borrow_mut().push_back((reply, permit, lap));
                connection.has_appending.raise_without_waking();
                return Ok(());
            }
            // Before it takes any memory, since a client that does not read can wait here for long.
            connection.at_most_in_flight(0).await;
            let (frame, permit) = frames.finish(self.admission.lane(kind)).await?;
            let request = Request::parse(frame)?;
            let lap = Lap::begin(&request);
            let answering = Box::pin(service.answer(request, permit));
            let reply = match kind {
                Kind::Other => Box::pin(self.replies.build(answering)).await?,
                _ if key == ApiKey::ShareFetch as i16 => {
                    let watch = || Box::pin(connection.report_hang_up(service));
                    first(watching.get_or_insert_with(watch), answering).await?
                }
                _ => answering.await?,
            };
            let sent_bytes = reply.size_bytes();
            if self.replies.send(reply, &connection.socket).await?.is_err() {
                // Half a reply may be out. The requests that have arrived are still applied.
                connection.socket.shut_down();
            }
            self.meter.finish(lap, sent_bytes);
            connection.quiet_sweeps.set(0);
            Ok(())
        };
        loop {
            if let Err(closing) = step().await {
                return closing;
            }
        }
    }
}

impl Connection {
    fn new(socket: Stream, is_spared: bool) -> Self {
        let (quiet_sweeps, stop, in_flight, appending, unsent, has_appending, has_unsent, has_room) =
            Default::default();
        Self {
            socket,
            quiet_sweeps,
            stop,
            is_spared,
            is_evicted: Cell::new(false),
            in_flight,
            appending,
            unsent,
            has_appending,
            has_unsent,
            has_much_unsent: Signal::default(),
            has_room,
        }
    }

    fn idleness(&self) -> (bool, u32) {
        (self.is_evicted.get(), self.quiet_sweeps.get())
    }

    /// Never resolves: the request in hand still has to end, and those behind it to be applied.
    async fn report_hang_up<T>(&self, service: &impl Service) -> T {
        self.socket.hung_up().await;
        service.note_hang_up();
        std::future::pending().await
    }

    async fn at_most_in_flight(&self, count: usize) {
        while self.in_flight.get() > count {
            self.has_room.wait().await;
        }
    }

    fn note_answered(&self, count: usize) {
        self.in_flight.update(|in_flight| in_flight - count);
        self.has_room.raise();
    }

    /// Apart from [`Self::send`], so that a client which does not read holds no permits.
    async fn complete(&self, replies: &Replies, meter: &Meter) -> Closing {
        loop {
            let next = self.appending.borrow_mut().pop_front();
            let Some((reply, _permit, lap)) = next else {
                self.has_appending.wait().await;
                continue;
            };
            let weight = reply.weight();
            let outcome = reply.frame.await;
            meter.finish(lap, if let Ok(Some(frame)) = &outcome { frame.len() } else { 0 });
            match outcome {
                Ok(Some(frame)) => {
                    let mut unsent = self.unsent.borrow_mut();
                    unsent.bytes += frame.len();
                    if unsent.bytes > UNCOUNTED_REPLY_BYTES {
                        unsent.held.get_or_insert_with(|| replies.hold_frame(0)).grow(frame.len());
                        self.has_much_unsent.raise_without_waking();
                    }
                    unsent.frames.push(frame);
                    unsent.weight += weight;
                    self.has_unsent.raise_without_waking();
                }
                Ok(None) => self.note_answered(weight),
                Err(closing) => return closing,
            }
        }
    }

    async fn send(&self, replies: &Replies) -> Closing {
        loop {
            self.has_unsent.wait().await;
            let Unsent { frames, weight, held, .. } = self.unsent.take();
            let overstay = async {
                if held.is_none() {
                    self.has_much_unsent.wait().await;
                }
                Err(Box::pin(replies.frame_overstays()).await)
            };
            match first(async { Ok(self.socket.send(frames).await) }, overstay).await {
                Ok(Ok(())) => {}
                Ok(Err(_)) => self.socket.shut_down(),
                Err(closing) => return closing,
            }
            self.note_answered(weight);
        }
    }
}
