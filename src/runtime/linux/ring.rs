//! A shard's io_uring, and operations on it as futures.

use std::any::Any;
use std::io;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use io_uring::types::{SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, Submitter, opcode, squeue};
use nix::libc;
use slab::Slab;

use super::reactor;

const SUBMISSION_ENTRIES: u32 = 512;
const COMPLETION_ENTRIES: u32 = 2048;

/// Marks an entry whose completion nobody waits for.
const UNWATCHED: u64 = u64::MAX;

pub struct Ring {
    ring: IoUring,
    /// Never dropped: the kernel may still use these buffers after the ring has been closed.
    operations: ManuallyDrop<Slab<State>>,
}

enum State {
    Waiting(Option<Waker>),
    Done(Completion),
    Abandoned { _resources: Box<dyn Any>, yields_descriptor: bool },
}

#[derive(Clone, Copy)]
pub struct Completion {
    result: i32,
    pub flags: u32,
}

impl Completion {
    pub fn count(self) -> io::Result<usize> {
        usize::try_from(self.result).map_err(|_| io::Error::from_raw_os_error(-self.result))
    }

    fn discard(self, is_descriptor: bool) {
        if is_descriptor && self.result >= 0 {
            // SAFETY: the kernel made this descriptor for a future that is gone.
            unsafe { libc::close(self.result) };
        }
    }
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .setup_submit_all()
            .setup_cqsize(COMPLETION_ENTRIES)
            .build(SUBMISSION_ENTRIES)?;
        Ok(Self { ring, operations: ManuallyDrop::new(Slab::new()) })
    }

    pub fn submitter(&self) -> Submitter<'_> {
        self.ring.submitter()
    }

    /// # Safety
    /// Whatever the entry points to must stay valid until it completes.
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: the caller's promise.
        while unsafe { self.ring.submission().push(entry) }.is_err() {
            self.enter_without_waiting();
        }
    }

    /// Submits what is queued, and lets the kernel post the completions that it has ready.
    pub fn enter_without_waiting(&mut self) {
        let queue = self.ring.submission();
        let (queued, kernel_has_work) = (queue.len(), queue.taskrun() || queue.cq_overflow());
        drop(queue);
        if queued > 0 || kernel_has_work {
            let flags = EnterFlags::GETEVENTS.bits();
            // SAFETY: no argument is passed.
            check_entered(unsafe {
                self.submitter().enter::<libc::sigset_t>(queued as u32, 0, flags, None)
            });
        }
    }

    pub fn enter_and_wait(&mut self, at_most: Option<Duration>) {
        check_entered(match at_most.map(Timespec::from) {
            Some(limit) => {
                self.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&limit))
            }
            None => self.submitter().submit_and_wait(1),
        });
    }

    /// Wakes the tasks whose operations have completed.
    pub fn reap(&mut self) {
        for entry in self.ring.completion() {
            if entry.user_data() == UNWATCHED {
                continue;
            }
            let key = entry.user_data() as usize;
            let completion = Completion { result: entry.result(), flags: entry.flags() };
            match std::mem::replace(&mut self.operations[key], State::Done(completion)) {
                State::Waiting(waker) => waker.into_iter().for_each(Waker::wake),
                State::Abandoned { yields_descriptor, .. } => {
                    self.operations.remove(key);
                    completion.discard(yields_descriptor);
                }
                State::Done(_) => unreachable!("an operation completes once"),
            }
        }
    }
}

fn check_entered(result: io::Result<usize>) {
    if let Err(error) = result {
        let passing = [libc::ETIME, libc::EINTR, libc::EAGAIN, libc::EBUSY];
        let code = error.raw_os_error().unwrap_or_default();
        assert!(passing.contains(&code), "io_uring_enter failed: {error}");
    }
}

/// An operation in flight. It owns all that the kernel may touch, and hands it back at the end.
pub struct Operation<R: 'static> {
    key: usize,
    resources: Option<R>,
    yields_descriptor: bool,
}

impl<R: 'static> Operation<R> {
    /// # Safety
    /// The entry may refer only to descriptors and heap memory that `resources` keeps alive.
    pub unsafe fn start(entry: squeue::Entry, resources: R) -> Self {
        reactor::with_ring(|ring| {
            let key = ring.operations.insert(State::Waiting(None));
            // SAFETY: `resources` lives until the completion, even if this future does not.
            unsafe { ring.push(&entry.user_data(key as u64)) };
            Self { key, resources: Some(resources), yields_descriptor: false }
        })
    }

    /// Says that the result is a new descriptor, to be closed if this future is dropped.
    pub fn yielding_descriptor(mut self) -> Self {
        self.yields_descriptor = true;
        self
    }
}

impl<R: Unpin> Future for Operation<R> {
    type Output = (Completion, R);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        reactor::with_ring(|ring| match &mut ring.operations[self.key] {
            State::Waiting(waker) => {
                if !waker.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
                    *waker = Some(context.waker().clone());
                }
                Poll::Pending
            }
            &mut State::Done(completion) => {
                ring.operations.remove(self.key);
                Poll::Ready((completion, self.resources.take().expect("polled after its end")))
            }
            State::Abandoned { .. } => unreachable!("an abandoned operation has no future"),
        })
    }
}

impl<R> Drop for Operation<R> {
    fn drop(&mut self) {
        let Some(resources) = self.resources.take() else { return };
        reactor::with_ring(|ring| {
            let yields_descriptor = self.yields_descriptor;
            if let State::Done(completion) = ring.operations[self.key] {
                ring.operations.remove(self.key);
                return completion.discard(yields_descriptor);
            }
            ring.operations[self.key] =
                State::Abandoned { _resources: Box::new(resources), yields_descriptor };
            let cancel = opcode::AsyncCancel::new(self.key as u64).build().user_data(UNWATCHED);
            // SAFETY: a cancellation points to nothing. Entries are submitted in order, so it
            // cannot meet a later operation that reuses the key.
            unsafe { ring.push(&cancel) };
        });
    }
}

/// Buffers on their way out, with the vector that describes them to the kernel.
pub struct Outgoing {
    pieces: std::collections::VecDeque<bytes::Bytes>,
    vectors: Vec<libc::iovec>,
}

impl Outgoing {
    pub fn new(mut pieces: Vec<bytes::Bytes>) -> Self {
        pieces.retain(|piece| !piece.is_empty());
        Self { pieces: pieces.into(), vectors: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub fn only_piece(&self) -> Option<&[u8]> {
        (self.pieces.len() == 1).then(|| &self.pieces[0][..])
    }

    /// Pieces that touch share a vector.
    pub fn vectors(&mut self) -> &mut [libc::iovec] {
        self.vectors.clear();
        for piece in self.pieces.iter().take(libc::UIO_MAXIOV as usize) {
            let (iov_base, iov_len) = (piece.as_ptr().cast_mut().cast(), piece.len());
            match self.vectors.last_mut() {
                Some(last) if last.iov_base.wrapping_byte_add(last.iov_len) == iov_base => {
                    last.iov_len += iov_len;
                }
                _ => self.vectors.push(libc::iovec { iov_base, iov_len }),
            }
        }
        &mut self.vectors
    }

    /// Drops what the completion says has gone out, and returns how much that is.
    pub fn advance(&mut self, completion: Completion) -> io::Result<usize> {
        let count = completion.count()?;
        if count == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        let mut left = count;
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.len() <= left) {
            left -= piece.len();
        }
        if let Some(piece) = self.pieces.front_mut() {
            bytes::Buf::advance(piece, left);
        }
        Ok(count)
    }
}

#[test]
fn only_pieces_that_touch_in_order_share_a_vector() {
    let all = bytes::Bytes::from_static(b"0123456789");
    let mut outgoing = Outgoing::new([0..2, 2..5, 7..9, 5..7].map(|it| all.slice(it)).into());
    let described = |it: &libc::iovec| (it.iov_base.addr() - all.as_ptr().addr(), it.iov_len);
    assert_eq!(Vec::from_iter(outgoing.vectors().iter().map(described)), [(0, 5), (7, 2), (5, 2)]);
}
