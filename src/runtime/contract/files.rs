use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use futures::FutureExt;
use futures::future::try_join_all;

use super::chosen::fs::{self, File, Lock};
use super::chosen::task::spawn_shard;
use super::run;
use super::tasks::sleep;
use crate::runtime::contract::noise;
use crate::runtime::fs::{Flush, Mode};
use crate::runtime::{BLOCK_BYTES, ChunkPool};
use crate::types::ShardId;

fn failure<T>(result: io::Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

async fn write(path: &Path, text: &'static str) -> io::Result<()> {
    File::open(path, Mode::Write).await?.write_at(0, vec![text.into()], Flush::No).await
}

#[test]
fn a_file_reads_back_what_was_written_and_zeros_elsewhere() {
    run(async |directory| {
        let file = File::open(&directory.join("file"), Mode::Write).await?;
        file.write_at(4090, vec!["two ".into(), "".into(), "pieces".into()], Flush::Yes).await?;
        file.write_at(9000, vec![], Flush::No).await?;
        assert_eq!(file.size()?, 4100);
        assert_eq!(file.read_at(4088, 12).await?, "\0\0two pieces");
        assert_eq!(failure(file.read_at(4088, 13).await), Some(ErrorKind::UnexpectedEof));
        assert_eq!(file.read_at(5000, 0).await?, "");

        file.set_size(4093).await?;
        file.allocate(20_000).await?;
        file.allocate(10).await?;
        file.flush().await?;
        assert_eq!(file.size()?, 20_000);
        assert_eq!(file.read_at(4090, 8).await?, "two\0\0\0\0\0");
        Ok(())
    });
}

#[test]
fn a_direct_read_takes_any_range() {
    run(async |directory| {
        let (path, bytes) = (directory.join("file"), noise(9000));
        assert_eq!(failure(File::open(&path, Mode::DirectRead).await), Some(ErrorKind::NotFound));
        File::open(&path, Mode::Write).await?.write_at(0, vec![bytes.clone()], Flush::No).await?;
        let file = File::open(&path, Mode::DirectRead).await?;
        for range in [0..9000, 0..4096, 4095..4097, 8999..9000] {
            assert_eq!(file.read_direct(range.start as u64, range.len()).await?, bytes[range]);
        }
        for position in [8999, 12_288] {
            assert_eq!(
                failure(file.read_direct(position, 2).await),
                Some(ErrorKind::UnexpectedEof)
            );
        }
        Ok(())
    });
}

#[test]
fn a_write_takes_more_pieces_than_one_system_call() {
    run(async |directory| {
        let (file, bytes) = (File::open(&directory.join("file"), Mode::Write).await?, noise(9000));
        let pieces = bytes.chunks(3).map(|piece| bytes.slice_ref(piece)).collect();
        file.write_at(0, pieces, Flush::No).await?;
        assert_eq!(file.read_at(0, bytes.len()).await?, bytes);
        Ok(())
    });
}

#[test]
fn direct_writes_in_flight_together_all_land() {
    run(async |directory| {
        let (path, bytes) = (directory.join("file"), noise(600 * BLOCK_BYTES));
        let mut chunk = ChunkPool::new(bytes.len(), 1)?.take();
        chunk.append(&bytes);
        let file = File::open(&path, Mode::DirectWrite).await?;
        try_join_all((0..bytes.len()).step_by(BLOCK_BYTES).rev().map(|start| {
            file.write_at(start as u64, vec![chunk.share(start..start + BLOCK_BYTES)], Flush::No)
        }))
        .await?;
        assert_eq!(File::open(&path, Mode::Read).await?.read_at(0, bytes.len()).await?, bytes);
        Ok(())
    });
}

#[test]
fn a_dropped_write_holds_its_memory_until_it_is_done() {
    run(async |directory| {
        let pool = ChunkPool::new(BLOCK_BYTES, 1)?;
        let mut chunk = pool.take();
        chunk.append(&noise(BLOCK_BYTES));
        let file = File::open(&directory.join("file"), Mode::DirectWrite).await?;
        let write = file.write_at(0, vec![chunk.share(0..BLOCK_BYTES)], Flush::Yes);
        drop(chunk);
        assert!(write.now_or_never().is_none());
        assert_eq!(pool.used_bytes(), BLOCK_BYTES);
        while pool.used_bytes() > 0 {
            sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    });
}

#[test]
fn names_are_made_listed_moved_and_removed() {
    run(async |directory| {
        let at = |path| directory.join(path);
        fs::create_dir(&at("b")).await?;
        fs::create_dir(&at("b/inner")).await?;
        write(&at("b/inner/deep"), "deep").await?;
        write(&at("c"), "old").await?;
        write(&at("b/a"), "newer").await?;
        let replaced = File::open(&at("c"), Mode::Read).await?;
        fs::rename(&at("b/a"), &at("c")).await?;
        fs::rename(&at("b"), &at("a")).await?;
        File::open(&directory, Mode::Read).await?.flush().await?;

        let entries = fs::list_dir(&directory).await?;
        let names: Vec<_> = entries.iter().map(|entry| (&*entry.name, entry.is_dir)).collect();
        assert_eq!((names, entries[1].size), (vec![("a", true), ("c", false)], 5));
        assert_eq!(replaced.read_at(0, 3).await?, "old");

        fs::remove_dir_all(&at("a")).await?;
        fs::remove_file(&at("c")).await?;
        assert_eq!(fs::list_dir(&directory).await?, []);
        let space = fs::space(&directory).await?;
        assert!((1..=space.total_bytes).contains(&space.available_bytes));
        Ok(())
    });
}

#[test]
fn wrong_paths_fail_alike() {
    run(async |directory| {
        let at = |path: &str| directory.join(path);
        fs::create_dir(&at("full")).await?;
        fs::create_dir(&at("empty")).await?;
        write(&at("full/file"), "text").await?;
        let outcomes = [
            (failure(File::open(&at("none"), Mode::Read).await), ErrorKind::NotFound),
            (failure(File::open(&at("none/file"), Mode::Write).await), ErrorKind::NotFound),
            (failure(File::open(&at("full"), Mode::Write).await), ErrorKind::IsADirectory),
            (failure(fs::create_dir(&at("full")).await), ErrorKind::AlreadyExists),
            (failure(fs::create_dir(Path::new("/")).await), ErrorKind::AlreadyExists),
            (failure(fs::create_dir(&at("none/inner")).await), ErrorKind::NotFound),
            (failure(fs::create_dir(&at("full/file/inner")).await), ErrorKind::NotADirectory),
            (failure(fs::create_dir(&at(&"n".repeat(256))).await), ErrorKind::InvalidFilename),
            (failure(fs::list_dir(&at("full/file")).await), ErrorKind::NotADirectory),
            (failure(fs::remove_file(&at("none")).await), ErrorKind::NotFound),
            (failure(fs::remove_file(&at("empty")).await), ErrorKind::IsADirectory),
            (failure(fs::remove_dir_all(&at("none")).await), ErrorKind::NotFound),
            (failure(fs::rename(&at("none"), &at("other")).await), ErrorKind::NotFound),
            (failure(fs::rename(&at("empty"), &at("full")).await), ErrorKind::DirectoryNotEmpty),
            (failure(fs::rename(&at("full/file"), &at("empty")).await), ErrorKind::IsADirectory),
            (failure(fs::space(&at("none")).await), ErrorKind::NotFound),
        ];
        for (index, (outcome, expected)) in outcomes.into_iter().enumerate() {
            assert_eq!(outcome, Some(expected), "case {index}");
        }
        Ok(())
    });
}

#[test]
fn a_lock_has_one_holder_and_a_shard_can_be_it() {
    run(async |directory| {
        let path = directory.join(".lock");
        let lock = Lock::try_take(&path).await?.expect("nobody holds it");
        assert!(Lock::try_take(&path).await?.is_none());
        let same_path = path.clone();
        spawn_shard(ShardId(1), async move || {
            Lock::hold_while_this_shard_writes(&[lock])?;
            assert!(Lock::try_take(&same_path).await?.is_none());
            Ok(())
        })
        .await?;
        while Lock::try_take(&path).await?.is_none() {
            sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    });
}
