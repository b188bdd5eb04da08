//! TCP between simulated machines: delayed, cut into segments, and through bounded buffers.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::channel::mpsc;
use futures::future::poll_fn;

use super::fs::File;
use super::machine::Machine;
use super::time::{delay, latency, now, sleep_until};
use super::world::{self, World};
use crate::runtime::yield_now;

const USUAL_LATENCY: Duration = Duration::from_micros(200);
const BUFFER_BYTES: [usize; 3] = [4 << 10, 64 << 10, 1 << 20];
const FILE_STEP_BYTES: u64 = 64 << 10;
const EPHEMERAL_PORTS: Range<u16> = 32_768..61_000;

pub async fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    delay(USUAL_LATENCY).await;
    let address = match host {
        "localhost" => Ipv4Addr::LOCALHOST.into(),
        _ => host.parse().map_err(|_| ErrorKind::NotFound)?,
    };
    Ok(SocketAddr::new(address, port))
}

/// The way from one machine to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    #[default]
    Open,
    /// Has this usual latency.
    Slow(Duration),
    /// Nothing arrives, not even the end of a connection, until the link is mended.
    Cut,
}

/// The links that lead to a machine, by where they come from.
#[derive(Default)]
pub(super) struct Links(BTreeMap<usize, (Link, Vec<Waker>)>);

impl Links {
    pub fn set(&mut self, from: Machine, link: Link) {
        let earlier = self.0.insert(from.0, (link, Vec::new()));
        earlier.into_iter().flat_map(|(_, waiting)| waiting).for_each(Waker::wake);
    }
}

fn usual_latency(from: Machine, to: Machine) -> Duration {
    to.with(|hardware| match hardware.links.0.get(&from.0) {
        Some(&(Link::Slow(latency), _)) => latency,
        _ => USUAL_LATENCY,
    })
}

async fn until_passable(from: Machine, to: Machine) {
    poll_fn(|context| {
        to.with(|hardware| match hardware.links.0.get_mut(&from.0) {
            Some((Link::Cut, waiting)) => {
                waiting.push(context.waker().clone());
                Poll::Pending
            }
            _ => Poll::Ready(()),
        })
    })
    .await;
}

/// A machine's listeners.
#[derive(Default)]
pub(super) struct Ports(BTreeMap<u16, (IpAddr, mpsc::UnboundedSender<Socket>)>);

impl Ports {
    fn listening(&self, port: u16) -> Option<&(IpAddr, mpsc::UnboundedSender<Socket>)> {
        self.0.get(&port).filter(|(_, backlog)| !backlog.is_closed())
    }
}

pub struct Listener {
    address: SocketAddr,
    backlog: futures::lock::Mutex<mpsc::UnboundedReceiver<Socket>>,
}

impl Listener {
    /// Each connection draws its own buffer sizes.
    pub fn bind(mut address: SocketAddr, _: Option<usize>, _: Option<usize>) -> io::Result<Self> {
        let (machine, host) = (Machine::current(), address.ip());
        if !host.is_unspecified() && !host.is_loopback() && host != machine.address() {
            return Err(ErrorKind::AddrNotAvailable.into());
        }
        machine.with(|hardware| {
            let is_free = |port: &u16| hardware.ports.listening(*port).is_none();
            let port = match address.port() {
                0 => EPHEMERAL_PORTS.into_iter().find(is_free),
                port => Some(port).filter(is_free),
            };
            address.set_port(port.ok_or(ErrorKind::AddrInUse)?);
            let (sender, backlog) = mpsc::unbounded();
            hardware.ports.0.insert(address.port(), (host, sender));
            Ok(Self { address, backlog: backlog.into() })
        })
    }

    pub fn local_address(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }

    pub async fn accept(&self) -> io::Result<Socket> {
        let socket = self.backlog.lock().await.next().await.expect("the port holds the sender");
        yield_now().await;
        Ok(socket)
    }
}

/// One direction of a connection.
#[derive(Default)]
struct Stream {
    /// With the time at which each arrives.
    segments: VecDeque<(Instant, Bytes)>,
    room_bytes: usize,
    sender_closed: bool,
    receiver_closed: bool,
    waiting: Vec<Waker>,
}

#[derive(Clone)]
struct SharedStream(Arc<Mutex<Stream>>);

impl SharedStream {
    fn new() -> Self {
        let room_bytes =
            BUFFER_BYTES[world::with(|world| world.random.usize(..BUFFER_BYTES.len()))];
        Self(Arc::new(Mutex::new(Stream { room_bytes, ..Stream::default() })))
    }

    fn lock(&self) -> MutexGuard<'_, Stream> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, action: impl FnOnce(&mut Stream) -> T) -> T {
        let mut stream = self.lock();
        stream.waiting.drain(..).for_each(Waker::wake);
        action(&mut stream)
    }

    async fn wait_for<T>(&self, condition: impl Fn(&Stream) -> Option<T>) -> T {
        poll_fn(|context| {
            let mut stream = self.lock();
            condition(&stream).map(Poll::Ready).unwrap_or_else(|| {
                if !stream.waiting.iter().any(|waker| waker.will_wake(context.waker())) {
                    stream.waiting.push(context.waker().clone());
                }
                Poll::Pending
            })
        })
        .await
    }
}

pub struct Socket {
    peer: SocketAddr,
    here: Machine,
    there: Machine,
    incoming: SharedStream,
    outgoing: SharedStream,
    _not_sync: PhantomData<Cell<()>>,
}

impl Socket {
    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        delay(USUAL_LATENCY).await;
        let (here, host) = (Machine::current(), address.ip());
        let (there, own_host) = match host.is_loopback() {
            true => (here, host),
            false => (Machine::at(host).ok_or(ErrorKind::HostUnreachable)?, here.address()),
        };
        until_passable(here, there).await;
        until_passable(there, here).await;
        let listener = there.with(|hardware| hardware.ports.listening(address.port()).cloned());
        let listener = listener.filter(|(bound, _)| bound.is_unspecified() || *bound == host);
        let (_, backlog) = listener.ok_or(ErrorKind::ConnectionRefused)?;

        let own_port = world::with(|world| world.random.u16(EPHEMERAL_PORTS));
        let end = |peer, here, there, incoming, outgoing| Self {
            peer,
            here,
            there,
            incoming,
            outgoing,
            _not_sync: PhantomData,
        };
        let (up, down) = (SharedStream::new(), SharedStream::new());
        let accepted =
            end(SocketAddr::new(own_host, own_port), there, here, up.clone(), down.clone());
        backlog.unbounded_send(accepted).expect("it was listening just now");
        Ok(end(address, here, there, down, up))
    }

    pub fn peer_address(&self) -> io::Result<SocketAddr> {
        Ok(self.peer)
    }

    /// Only a hint: waking sooner is always allowed.
    pub fn expect_bytes(&self, _bytes: usize) {}

    pub async fn receive(&self, mut buffer: BytesMut) -> io::Result<BytesMut> {
        assert!(buffer.len() < buffer.capacity());
        let next_arrival = self.incoming.wait_for(|stream| match stream.segments.front() {
            Some((arrival, _)) => Some(Ok(*arrival)),
            None if stream.sender_closed || stream.receiver_closed => {
                Some(Err(ErrorKind::UnexpectedEof))
            }
            None => None,
        });
        let next_arrival = next_arrival.await;
        if !self.incoming.lock().receiver_closed {
            until_passable(self.there, self.here).await;
        }
        sleep_until(next_arrival?).await;
        let now = now();
        self.incoming.change(|stream| {
            while let Some((_, segment)) = stream.segments.front_mut().filter(|next| next.0 <= now)
                && buffer.len() < buffer.capacity()
            {
                let count = segment.len().min(buffer.capacity() - buffer.len());
                buffer.extend_from_slice(&segment.split_to(count));
                stream.room_bytes += count;
                stream.segments.pop_front_if(|(_, segment)| segment.is_empty());
            }
        });
        // As on Linux, a future that is dropped now takes the bytes with it.
        yield_now().await;
        Ok(buffer)
    }

    pub async fn send(&self, pieces: Vec<Bytes>) -> io::Result<()> {
        let mut unsent = Bytes::from(pieces.concat());
        world::with(|world| world.trace_bytes(&unsent));
        while !unsent.is_empty() {
            yield_now().await;
            let room_bytes = self.outgoing.wait_for(|stream| match stream.room_bytes {
                _ if stream.sender_closed || stream.receiver_closed => {
                    Some(Err(ErrorKind::BrokenPipe))
                }
                0 => None,
                room_bytes => Some(Ok(room_bytes)),
            });
            let most = room_bytes.await?.min(unsent.len());
            let usual = usual_latency(self.here, self.there);
            let (arrival, count) = world::with(|World { random, clock, .. }| {
                let count = match random.u32(..8) {
                    0 => random.usize(1..=most.min(8)),
                    1 => random.usize(1..=most),
                    _ => most,
                };
                (clock.now() + latency(random, usual), count)
            });
            self.outgoing.change(|stream| {
                stream.room_bytes -= count;
                stream.segments.push_back((arrival, unsent.split_to(count)));
            });
        }
        yield_now().await;
        Ok(())
    }

    pub async fn send_file(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        for position in range.clone().step_by(FILE_STEP_BYTES as usize) {
            let length = (range.end - position).min(FILE_STEP_BYTES) as usize;
            self.send(vec![file.read_at(position, length).await?]).await?;
        }
        Ok(())
    }

    pub async fn hung_up(&self) {
        self.incoming.wait_for(|it| (it.sender_closed || it.receiver_closed).then_some(())).await;
        if !self.incoming.lock().receiver_closed {
            until_passable(self.there, self.here).await;
        }
    }

    pub fn shut_down(&self) {
        self.outgoing.change(|stream| stream.sender_closed = true);
        self.incoming.change(|stream| stream.receiver_closed = true);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.shut_down();
    }
}
