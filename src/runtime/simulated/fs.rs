//! Files on the machine's disk.
//!
//! An operation is a task of the machine's kernel. It waits, takes effect and waits again before
//! it reports, so a crash can fall on either side of it. Misuse that Linux would let pass, or
//! punish only now and then, panics here.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::oneshot;

use super::contents::{BLOCK, Part};
use super::disk::{Disk, file_number};
use super::executor::spawn_in;
use super::machine::Machine;
use super::names::Node;
use super::time::{latency, sleep_until};
use super::world;
use crate::runtime::BLOCK_BYTES;
use crate::runtime::fs::{DirEntry, Flush, Mode, Space};

const USUAL_LATENCY: Duration = Duration::from_micros(200);

/// For each half of a call. The calls of a killed process hold its locks, and the next process
/// rightly gives up on those after three seconds.
const LONGEST_LATENCY: Duration = Duration::from_millis(1400);

async fn await_device() {
    let deadline = world::with(|world| {
        let usual = USUAL_LATENCY * world.hardware().disk_slowness;
        world.clock.now() + latency(&mut world.random, usual).min(LONGEST_LATENCY)
    });
    sleep_until(deadline).await;
}

/// What has become of an operation's caller by the time that it takes effect.
#[derive(PartialEq)]
enum Caller {
    Waits,
    /// It dropped the future, but too late to cancel the operation.
    Left,
    Cancelled,
    /// Its process has ended, but too late to cancel a write.
    Died,
}

/// Runs `begin` and later `finish`, even if the future is dropped.
async fn in_two_steps<Begun: 'static, T: 'static>(
    begin: impl FnOnce(&mut Disk, Caller) -> Begun + 'static,
    finish: impl FnOnce(&mut Disk, Begun) -> T + 'static,
) -> T {
    let (machine, process, locks) = world::with(|world| {
        let shard = world.executor.current();
        (shard.machine, shard.process, shard.locks.clone())
    });
    let (sender, receiver) = oneshot::channel();
    spawn_in(machine.with(|hardware| hardware.kernel), async move {
        await_device().await;
        let caller = match sender.is_canceled() {
            false => Caller::Waits,
            true if world::one_in(2) => Caller::Cancelled,
            true if world::with(|world| world.executor.is_alive(process)) => Caller::Left,
            true => Caller::Died,
        };
        let begun = machine.with_disk(|disk| begin(disk, caller));
        await_device().await;
        drop((sender.send(machine.with_disk(|disk| finish(disk, begun))), locks));
    });
    receiver.await.expect("a kernel outlives its processes")
}

/// A call that, unlike a write, cannot outlive its process.
async fn call<T: 'static>(
    action: impl FnOnce(&mut Disk) -> io::Result<T> + 'static,
) -> io::Result<T> {
    let begin = move |disk: &mut Disk, caller| match caller {
        Caller::Waits | Caller::Left => action(disk),
        Caller::Cancelled | Caller::Died => Err(ErrorKind::Interrupted.into()),
    };
    in_two_steps(begin, |_, result| result).await
}

async fn on_path<T: 'static>(
    path: &Path,
    action: impl FnOnce(&mut Disk, &Path) -> io::Result<T> + 'static,
) -> io::Result<T> {
    let path = path.to_owned();
    call(move |disk| disk.check_not_broken(&path).and_then(|()| action(disk, &path))).await
}

#[derive(Clone)]
pub struct File {
    node: Node,
    mode: Mode,
}

impl File {
    pub async fn open(path: &Path, mode: Mode) -> io::Result<Self> {
        let node = on_path(path, move |disk, path| disk.open(path, mode)).await?;
        Ok(Self { node, mode })
    }

    fn number_unless(&self, forbidden: Mode) -> io::Result<usize> {
        let mode = self.mode;
        assert!(
            ![forbidden, Mode::DirectRead].contains(&mode),
            "a file opened for {mode:?} cannot do this"
        );
        file_number(self.node)
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(Machine::current().with_disk(|disk| disk.size(self.node)))
    }

    pub fn expect_sequential_reads(&self) {}

    pub async fn close(self) {}

    pub async fn read_at(&self, position: u64, length: usize) -> io::Result<Bytes> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let file = self.number_unless(Mode::DirectWrite)?;
        call(move |disk| disk.read(file, position..position + length as u64)).await
    }

    pub async fn read_direct(&self, position: u64, length: usize) -> io::Result<Bytes> {
        assert_eq!(self.mode, Mode::DirectRead);
        let file = file_number(self.node)?;
        call(move |disk| disk.read_direct(file, position..position + length as u64)).await
    }

    pub async fn write_at(
        &self,
        position: u64,
        mut pieces: Vec<Bytes>,
        flush: Flush,
    ) -> io::Result<()> {
        pieces.retain(|piece| !piece.is_empty());
        let mut parts = Part::split(position, &pieces);
        let Some(end) = parts.last().map(Part::end) else { return Ok(()) };
        let (node, file) = (self.node, self.number_unless(Mode::Read)?);
        let direct = self.mode == Mode::DirectWrite;
        if direct {
            assert!(position.is_multiple_of(BLOCK), "direct write at unaligned {position}");
            for piece in &pieces {
                let (address, length) = (piece.as_ptr().addr(), piece.len());
                assert!(length.is_multiple_of(BLOCK_BYTES), "direct write of unaligned length");
                assert!(address.is_multiple_of(BLOCK_BYTES), "direct write from unaligned memory");
            }
        }
        world::with(|world| {
            pieces.iter().for_each(|piece| world.trace_bytes(piece));
            world.hardware().disk.begin_write(file, position..end, &pieces);
        });
        let parts_if_cancelled = world::with(|world| world.random.usize(..parts.len()));
        let begin = move |disk: &mut Disk, caller| {
            if caller == Caller::Cancelled {
                parts.truncate(parts_if_cancelled);
            }
            // The flush is a second step, which a write that was given up may never reach.
            (disk.write(file, parts, direct), flush == Flush::Yes && caller == Caller::Waits)
        };
        let finish = move |disk: &mut Disk, (serial, flushes): (io::Result<u64>, bool)| {
            // As on Linux, the pieces are held until the write completes.
            drop(pieces);
            disk.end_write(file, position..end);
            let serial = serial?;
            if flushes { disk.flush(node, serial..serial + 1) } else { Ok(()) }
        };
        in_two_steps(begin, finish).await
    }

    pub async fn flush(&self) -> io::Result<()> {
        let (node, covered) = (self.node, 0..Machine::current().with_disk(Disk::take_serial));
        call(move |disk| disk.flush(node, covered)).await
    }

    pub async fn allocate(&self, size: u64) -> io::Result<()> {
        let file = self.number_unless(Mode::Read)?;
        if size == 0 {
            return Err(ErrorKind::InvalidInput.into());
        }
        call(move |disk| disk.allocate(file, size)).await
    }

    /// As on Linux, a block of zeros lands first. It counts as buffered, since it may meet cached pages.
    pub async fn cut_sparing_sockets(&self, size: u64) -> io::Result<()> {
        let file = self.number_unless(Mode::Read)?;
        let zeros = Part::split(size.next_multiple_of(BLOCK), &[vec![0; BLOCK_BYTES].into()]);
        call(move |disk| disk.write(file, zeros, false)).await?;
        self.set_size(size).await
    }

    pub async fn set_size(&self, size: u64) -> io::Result<()> {
        let file = self.number_unless(Mode::Read)?;
        call(move |disk| {
            disk.set_size(file, size);
            Ok(())
        })
        .await
    }
}

#[derive(Clone)]
pub struct Lock {
    _held: Arc<()>,
}

impl Lock {
    pub async fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let file = file_number(File::open(path, Mode::Write).await?.node)?;
        Ok(Machine::current().with_disk(|disk| disk.try_lock(file)).map(|_held| Self { _held }))
    }

    pub fn hold_while_this_shard_writes(locks: &[Self]) -> io::Result<()> {
        world::with(|world| {
            let held = &mut world.executor.current().locks;
            if !held.is_empty() {
                return Err(ErrorKind::ResourceBusy.into());
            }
            held.extend_from_slice(locks);
            Ok(())
        })
    }
}

pub async fn create_dir(path: &Path) -> io::Result<()> {
    on_path(path, Disk::create_dir).await
}

pub async fn remove_file(path: &Path) -> io::Result<()> {
    on_path(path, |disk, path| disk.remove(path, false)).await
}

pub use remove_file as remove_file_gently;

/// One name at a time and in no order, so that a crash can leave any of them.
pub async fn remove_dir_all(path: &Path) -> io::Result<()> {
    let mut entries = list_dir(path).await?;
    world::with(|world| world.random.shuffle(&mut entries));
    for entry in entries {
        let path = path.join(entry.name);
        let removed = match entry.is_dir {
            true => Box::pin(remove_dir_all(&path)).await,
            false => remove_file(&path).await,
        };
        match removed {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            result => result?,
        }
    }
    on_path(path, |disk, path| disk.remove(path, true)).await
}

pub async fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let to = to.to_owned();
    on_path(from, move |disk, from| disk.rename(from, &to)).await
}

pub async fn list_dir(path: &Path) -> io::Result<Vec<DirEntry>> {
    on_path(path, |disk, path| disk.list(path)).await
}

pub async fn space(path: &Path) -> io::Result<Space> {
    on_path(path, |disk, path| disk.space(path)).await
}
