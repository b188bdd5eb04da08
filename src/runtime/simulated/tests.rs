//! The faults and the checks that only the simulated runtime has.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{join, pending};

use super::{Machine, run, trace_hash};
use crate::runtime::fs::{self, File, Flush, Mode, is_out_of_space};
use crate::runtime::{BLOCK_BYTES, ChunkPool, Listener, Socket, sleep};

fn block(byte: u8) -> Bytes {
    let mut chunk = ChunkPool::new(BLOCK_BYTES, 1).unwrap().take();
    chunk.append(&[byte; BLOCK_BYTES]);
    chunk.share(0..BLOCK_BYTES)
}

async fn create(mode: Mode) -> io::Result<File> {
    let file = File::open(Path::new("/file"), mode).await?;
    fs::sync_dir(Path::new("/")).await?;
    Ok(file)
}

/// Every way in which a power cut after `work` leaves the files. Each sector is shown as its
/// letter, as `0` for zeros or as `?` for noise.
fn outcomes(work: impl AsyncFn() -> io::Result<()> + Copy + 'static) -> BTreeSet<String> {
    let sector = |bytes: &[u8]| match bytes[0] {
        _ if bytes.iter().any(|byte| *byte != bytes[0]) => '?',
        0 => '0',
        letter => letter as char,
    };
    let outcome = async move || {
        let machine = Machine::add();
        machine.start(work).exit().await.unwrap().unwrap();
        machine.cut_power();
        machine.with_disk(|disk| {
            let files = disk.list(Path::new("/")).unwrap().into_iter().map(|entry| {
                let bytes = disk.peek(Path::new(&entry.name)).unwrap();
                format!("{}={}", entry.name, String::from_iter(bytes.chunks(512).map(sector)))
            });
            files.collect::<Vec<_>>().join(" ")
        })
    };
    (0..300).map(|seed| run(seed, outcome)).collect()
}

#[test]
fn unflushed_writes_are_lost_torn_garbled_and_reordered() {
    let outcomes = outcomes(async || {
        let file = create(Mode::Write).await?;
        file.write_at(0, vec![block(b'a')], Flush::No).await?;
        file.write_at(4096, vec![block(b'b')], Flush::No).await
    });
    for expected in ["", "aaaaaaaa", "aaaaaaaabbbbbbbb", "00000000bbbbbbbb", "????????bbbbbbbb"] {
        assert!(outcomes.contains(&format!("file={expected}")), "{expected}");
    }
    assert!(outcomes.iter().any(|outcome| outcome.contains("a0a")));
}

#[test]
fn a_flushed_write_saves_its_own_bytes_and_no_others() {
    let outcomes = outcomes(async || {
        let file = create(Mode::DirectWrite).await?;
        file.write_at(0, vec![block(b'a'), block(b'a')], Flush::No).await?;
        file.write_at(4096, vec![block(b'b')], Flush::Yes).await
    });
    assert!(outcomes.iter().all(|outcome| &outcome["file=".len() + 8..] == "bbbbbbbb"));
    assert!(outcomes.contains("file=00000000bbbbbbbb"));
}

#[test]
fn a_name_needs_its_directory_flushed_and_a_rename_is_atomic() {
    let outcomes = outcomes(async || {
        fs::replace_file(Path::new("/file"), "a".into()).await?;
        let new = File::open(Path::new("/new"), Mode::Write).await?;
        new.write_at(0, vec!["b".into()], Flush::No).await?;
        new.flush().await?;
        fs::rename(Path::new("/new"), Path::new("/file")).await
    });
    assert_eq!(Vec::from_iter(outcomes), ["file=a", "file=a new=b", "file=b"]);
}

#[test]
fn a_flush_after_a_failed_one_does_not_save_the_pages() {
    let outcomes = outcomes(async || {
        let file = create(Mode::Write).await?;
        file.write_at(0, vec!["a".into()], Flush::No).await?;
        Machine::current().with_disk(|disk| disk.set_failure_rate(1.0));
        assert!(file.flush().await.is_err());
        Machine::current().with_disk(|disk| disk.set_failure_rate(0.0));
        file.flush().await
    });
    assert_eq!(Vec::from_iter(outcomes), ["file=", "file=a"]);
}

#[test]
fn a_full_disk_refuses_new_blocks_only() {
    run(0, async || {
        let file = create(Mode::Write).await.unwrap();
        file.allocate(8192).await.unwrap();
        Machine::current().with_disk(|disk| disk.set_capacity_bytes(Some(disk.used_bytes())));
        file.write_at(4096, vec![block(1)], Flush::Yes).await.unwrap();
        assert!(is_out_of_space(&file.allocate(8193).await.unwrap_err()));
        let grow = async || file.write_at(8192, vec![block(1)], Flush::Yes).await;
        assert!(is_out_of_space(&grow().await.unwrap_err()));
        file.set_size(0).await.unwrap();
        grow().await.unwrap();
    });
}

#[test]
fn a_kill_keeps_the_page_cache_and_frees_the_port() {
    let hash = |seed| {
        run(seed, async || {
            let machine = Machine::add();
            let address = (machine.address(), 9092).into();
            let mut process = machine.start(async move || -> io::Result<()> {
                let _listener = Listener::bind(address, None, None)?;
                create(Mode::Write).await?.write_at(0, vec!["kept".into()], Flush::No).await?;
                pending().await
            });
            sleep(Duration::from_secs(3600)).await;
            assert!(Socket::connect(address).await.is_ok());
            process.kill();
            assert!(process.exit().await.is_none() && Socket::connect(address).await.is_err());
            assert_eq!(machine.with_disk(|disk| disk.peek(Path::new("/file"))).unwrap(), "kept");
            trace_hash()
        })
    };
    assert_eq!(hash(1), hash(1));
    assert_ne!(hash(1), hash(2));
}

fn with_direct_file(misuse: impl AsyncFnOnce(&File) -> io::Result<()> + 'static) {
    run(0, async || misuse(&create(Mode::DirectWrite).await?).await).unwrap();
}

#[test]
#[should_panic = "at unaligned 512"]
fn a_direct_write_needs_an_aligned_position() {
    with_direct_file(async |file| file.write_at(512, vec![block(1)], Flush::No).await);
}

#[test]
#[should_panic = "unaligned length"]
fn a_direct_write_needs_whole_blocks() {
    with_direct_file(async |file| file.write_at(0, vec![block(1).slice(..512)], Flush::No).await);
}

#[test]
#[should_panic = "unaligned memory"]
fn a_direct_write_needs_aligned_memory() {
    let odd = Bytes::from(vec![1; BLOCK_BYTES + 1]).slice(1..);
    with_direct_file(async |file| file.write_at(0, vec![odd], Flush::No).await);
}

#[test]
#[should_panic = "two writes in flight"]
fn a_block_takes_one_write_at_a_time() {
    with_direct_file(async |file| {
        let write = || file.write_at(0, vec![block(1)], Flush::No);
        join(write(), write()).await.0
    });
}

#[test]
#[should_panic = "cached block 1"]
fn a_direct_write_must_not_meet_the_page_cache() {
    with_direct_file(async |file| {
        let reader = File::open(Path::new("/file"), Mode::Read).await?;
        for size in [4096, 8192] {
            file.set_size(0).await?;
            file.write_at(0, vec![block(1)], Flush::No).await?;
            file.set_size(size).await?;
            reader.read_at(0, 1).await?;
        }
        file.write_at(4096, vec![block(1)], Flush::No).await
    });
}
