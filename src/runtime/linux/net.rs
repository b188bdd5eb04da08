//! TCP through the shard's ring.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{Shutdown, SocketAddr, ToSocketAddrs};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use io_uring::{cqueue, opcode, types};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use socket2::{Domain, Type};

use super::fs::File;
use super::ring::{Operation, Outgoing};

/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: i32 = 65_535;

/// The default of `fs.pipe-max-size`.
const PIPE_BYTES: i32 = 1 << 20;
const IDLE_PIPES: usize = 4;

/// The ring fills the buffers of all ready sockets before any is looked at, and large ones push
/// each other out of the CPU's cache. So a task fills such a buffer itself.
const LEAST_BYTES_FILLED_BY_TASK: usize = 16 << 10;

/// `IORING_RECVSEND_POLL_FIRST`, which the io-uring crate does not export.
const POLL_FIRST: u16 = 1;

pub async fn resolve(host: &str, port: u16) -> io::Result<SocketAddr> {
    let name = (host.to_owned(), port);
    let addresses = blocking::unblock(move || name.to_socket_addrs()).await?;
    // Java prefers IPv4 too, so a name means the same address as it does for Kafka.
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn descriptor(socket: &socket2::Socket) -> types::Fd {
    types::Fd(socket.as_raw_fd())
}

fn internet_address(address: socket2::SockAddr) -> SocketAddr {
    address.as_socket().expect("all our sockets are TCP")
}

/// # Safety
/// The first `count` bytes of the buffer's spare capacity must have been filled.
unsafe fn with_received(mut buffer: BytesMut, count: usize) -> io::Result<BytesMut> {
    if count == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    // SAFETY: the caller's promise.
    unsafe { buffer.set_len(buffer.len() + count) };
    Ok(buffer)
}

pub struct Listener(Arc<socket2::Socket>);

impl Listener {
    /// Accepted sockets inherit the buffer sizes. Without one, the kernel tunes that buffer.
    pub fn bind(
        address: SocketAddr,
        send_buffer_bytes: Option<usize>,
        receive_buffer_bytes: Option<usize>,
    ) -> io::Result<Self> {
        let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.set_tcp_nodelay(true)?;
        socket.set_keepalive(true)?;
        send_buffer_bytes.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))?;
        receive_buffer_bytes.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(Self(Arc::new(socket)))
    }

    pub fn local_address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr().map(internet_address)
    }

    pub async fn accept(&self) -> io::Result<Socket> {
        let accept =
            opcode::Accept::new(descriptor(&self.0), std::ptr::null_mut(), std::ptr::null_mut())
                .flags(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
        // SAFETY: the resources hold the descriptor.
        let accepting = unsafe { Operation::start(accept.build(), self.0.clone()) };
        let accepted = accepting.yielding_descriptor().await.0.count()?;
        // SAFETY: the kernel has just made this descriptor for us.
        Ok(Socket::new(unsafe { socket2::Socket::from_raw_fd(accepted as i32) }))
    }
}

/// The kernel takes a ring apart after its process has ended, and an accept on it keeps the port.
impl Drop for Listener {
    fn drop(&mut self) {
        // It cannot fail on a socket that listens.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// A connection. It can be moved to another shard.
pub struct Socket {
    socket: Arc<socket2::Socket>,
    /// Spares the kernel a receive that would find nothing.
    drained: Cell<bool>,
    low_water_bytes: Cell<usize>,
}

impl Socket {
    /// The socket does not block, so that a slow reader never holds a kernel worker in `splice`.
    fn new(socket: socket2::Socket) -> Self {
        Self { socket: Arc::new(socket), drained: Cell::new(false), low_water_bytes: Cell::new(1) }
    }

    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        let kind = Type::STREAM.nonblocking();
        let socket = Self::new(socket2::Socket::new(Domain::for_address(address), kind, None)?);
        socket.socket.set_tcp_nodelay(true)?;
        match socket.socket.connect(&address.into()) {
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => {
                socket.writable().await?
            }
            result => result?,
        }
        socket.socket.take_error()?.map_or(Ok(socket), Err)
    }

    pub fn peer_address(&self) -> io::Result<SocketAddr> {
        self.socket.peer_addr().map(internet_address)
    }

    /// Says that a receive need not wake until this many bytes have arrived, or the stream ends. It
    /// holds until the next call.
    pub fn expect_bytes(&self, bytes: usize) {
        if self.low_water_bytes.replace(bytes) != bytes {
            let mark = bytes as libc::c_int;
            let (value, length) = ((&raw const mark).cast(), size_of_val(&mark) as libc::socklen_t);
            // SAFETY: the value lives through the call, which cannot fail on a TCP socket.
            unsafe {
                libc::setsockopt(
                    self.socket.as_raw_fd(),
                    libc::SOL_SOCKET,
                    libc::SO_RCVLOWAT,
                    value,
                    length,
                )
            };
        }
    }

    /// Adds at least one byte to the buffer, within its capacity. The end of the stream is the
    /// error `UnexpectedEof`.
    pub async fn receive(&self, mut buffer: BytesMut) -> io::Result<BytesMut> {
        let spare = buffer.spare_capacity_mut();
        assert!(!spare.is_empty());
        if spare.len() >= LEAST_BYTES_FILLED_BY_TASK {
            return self.receive_in_task(buffer).await;
        }
        let length = u32::try_from(spare.len()).unwrap_or(u32::MAX);
        let receive =
            opcode::Recv::new(descriptor(&self.socket), spare.as_mut_ptr().cast(), length)
                .ioprio(if self.drained.get() { POLL_FIRST } else { 0 });
        // SAFETY: the resources hold the descriptor and the buffer.
        let (completion, (_, buffer)) =
            unsafe { Operation::start(receive.build(), (self.socket.clone(), buffer)) }.await;
        self.drained.set(!cqueue::sock_nonempty(completion.flags));
        // SAFETY: the count is the kernel's, for this buffer.
        unsafe { with_received(buffer, completion.count()?) }
    }

    async fn receive_in_task(&self, mut buffer: BytesMut) -> io::Result<BytesMut> {
        loop {
            match self.drained.get() {
                true => self.poll(libc::POLLIN).await?,
                // A sender that is never behind must not keep the shard to itself.
                false => crate::runtime::yield_now().await,
            }
            let spare = buffer.spare_capacity_mut();
            let received = self.socket.recv(spare);
            self.drained.set(!received.as_ref().is_ok_and(|&count| count == spare.len()));
            match received {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // SAFETY: the count is the kernel's, for this buffer.
                received => return unsafe { with_received(buffer, received?) },
            }
        }
    }

    /// Sends all the pieces, one after another.
    pub async fn send(&self, pieces: Vec<Bytes>) -> io::Result<()> {
        let target = descriptor(&self.socket);
        let mut outgoing = Outgoing::new(pieces);
        while !outgoing.is_empty() {
            let mut message = None;
            let send = if let Some(piece) = outgoing.only_piece() {
                let length = u32::try_from(piece.len()).unwrap_or(u32::MAX);
                opcode::Send::new(target, piece.as_ptr(), length).flags(libc::MSG_NOSIGNAL).build()
            } else {
                // SAFETY: an all-zero message header is valid.
                let header =
                    message.insert(Box::new(unsafe { std::mem::zeroed::<libc::msghdr>() }));
                let vectors = outgoing.vectors();
                (header.msg_iov, header.msg_iovlen) = (vectors.as_mut_ptr(), vectors.len() as _);
                opcode::SendMsg::new(target, &raw const **header)
                    .flags(libc::MSG_NOSIGNAL as u32)
                    .build()
            };
            let completion;
            // SAFETY: the resources hold the descriptor, the header, the vectors and the pieces.
            (completion, (_, _, outgoing)) =
                unsafe { Operation::start(send, (self.socket.clone(), message, outgoing)) }.await;
            outgoing.advance(completion)?;
        }
        Ok(())
    }

    /// Sends part of a file from the page cache, without its bytes passing through the process.
    pub async fn send_file(&self, file: &File, mut range: Range<u64>) -> io::Result<()> {
        let pipe = Pipe::take()?;
        let (inlet, outlet) =
            (types::Fd(pipe.inlet.as_raw_fd()), types::Fd(pipe.outlet.as_raw_fd()));
        while !range.is_empty() {
            let wanted = (range.end - range.start).min(PIPE_BYTES as u64) as u32;
            let fill =
                opcode::Splice::new(file.descriptor(), range.start as i64, inlet, -1, wanted);
            // SAFETY: the resources hold both descriptors.
            let filling = unsafe { Operation::start(fill.build(), (file.0.clone(), pipe.clone())) };
            let mut held = filling.await.0.count()?;
            if held == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            range.start += held as u64;
            while held > 0 {
                let drain =
                    opcode::Splice::new(outlet, -1, descriptor(&self.socket), -1, held as u32);
                // SAFETY: the resources hold both descriptors.
                let draining =
                    unsafe { Operation::start(drain.build(), (self.socket.clone(), pipe.clone())) };
                match draining.await.0.count() {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        self.writable().await?
                    }
                    result => held -= result?,
                }
            }
        }
        Pipe::give_back(pipe);
        Ok(())
    }

    /// Resolves when no more bytes can arrive, even if some have yet to be received.
    pub async fn hung_up(&self) {
        if self.poll(libc::POLLRDHUP).await.is_err() {
            std::future::pending().await
        }
    }

    async fn writable(&self) -> io::Result<()> {
        self.poll(libc::POLLOUT).await
    }

    async fn poll(&self, events: libc::c_short) -> io::Result<()> {
        let poll = opcode::PollAdd::new(descriptor(&self.socket), events as u32).build();
        // SAFETY: the resources hold the descriptor.
        unsafe { Operation::start(poll, self.socket.clone()) }.await.0.count().map(drop)
    }

    /// Ends both directions, so that whatever waits on the socket fails.
    pub fn shut_down(&self) {
        // It fails only if the peer has gone first.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

struct Pipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
}

thread_local! {
    static EMPTY_PIPES: RefCell<Vec<Arc<Pipe>>> = const { RefCell::new(Vec::new()) };
}

impl Pipe {
    fn take() -> io::Result<Arc<Self>> {
        if let Some(pipe) = EMPTY_PIPES.with_borrow_mut(Vec::pop) {
            return Ok(pipe);
        }
        let (outlet, inlet) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
        // Refused once the user has 64 MiB of pipes. A small pipe only needs more calls.
        let _ = fcntl(&inlet, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
        Ok(Arc::new(Self { outlet, inlet }))
    }

    fn give_back(empty: Arc<Self>) {
        EMPTY_PIPES
            .with_borrow_mut(|pipes| pipes.extend((pipes.len() < IDLE_PIPES).then_some(empty)));
    }
}
