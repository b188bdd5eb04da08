//! Checks the partitions' folders after a clean stop, as Kafka's tools would read them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};

use super::coverage::{Coverage, State};
use super::history::{History, Invariant, Violation, require};
use super::stage::Stage;
use crate::record::BatchHeader;
use crate::runtime::simulated::Disk;
use crate::types::PartitionId;

pub fn check(
    stage: &Stage,
    disk: &Disk,
    partitions: &[PartitionId],
    coverage: &Coverage,
) -> Result<(), Violation> {
    let history = &mut *stage.history.borrow_mut();
    for &partition in partitions {
        let folders =
            stage.plan.log_dirs.iter().map(|at| Path::new(at).join(history.name(partition)));
        let folders: Vec<PathBuf> = folders.filter(|folder| disk.list(folder).is_ok()).collect();
        require!(FilesWellFormed, folders.len() <= 1, "one partition is in {folders:?}");
        let segments = match folders.first() {
            Some(folder) => read_folder(disk, folder, history, partition)?,
            None => Vec::new(),
        };
        let batches = segments.iter().flatten();
        let end = batches.clone().next_back().map_or(0, |batch| batch.last_offset().0 + 1);
        history.note_end(partition, end, history.known_end(partition))?;

        let frame_bytes = stage.plan.tuning.frame_bytes;
        coverage.note(State::DirectWrite, batches.clone().any(|batch| batch.size() > frame_bytes));
        coverage.note(State::Roll, segments.len() > 1);
    }
    Ok(())
}

/// The batches of each segment.
fn read_folder(
    disk: &Disk,
    folder: &Path,
    history: &mut History,
    partition: PartitionId,
) -> Result<Vec<Vec<BatchHeader>>, Violation> {
    let read = |path: PathBuf| {
        disk.peek(&path)
            .map_err(|error| Invariant::FilesWellFormed.broken(format!("{path:?}: {error}")))
    };
    let entries = disk.list(folder).expect("it was listed before");
    let bases = entries.iter().filter_map(|entry| entry.name.strip_suffix(".log")?.parse().ok());
    let bases: Vec<i64> = bases.collect();
    let (mut segments, mut end) = (Vec::new(), 0);
    for &base in &bases {
        let path = |extension| folder.join(format!("{base:020}.{extension}"));
        require!(NoGaps, base == end, "{:?} follows offset {end}", path("log"));
        let bytes = read(path("log"))?;
        let batches = history.note_read(partition, base, &bytes)?;
        let size: usize = batches.iter().map(BatchHeader::size).sum();
        require!(FilesWellFormed, size == bytes.len(), "{:?} ends badly at {size}", path("log"));

        let closed = Some(&base) != bases.last();
        let indexes = (read(path("index"))?, read(path("timeindex"))?);
        let fault = find_index_fault(base, &batches, indexes, closed);
        require!(FilesWellFormed, fault.is_none(), "the indexes of {:?}: {fault:?}", path("log"));
        end = batches.last().map_or(base, |batch| batch.last_offset().0 + 1);
        segments.push(batches);
    }
    if end > 0 {
        let id_file = read(folder.join("partition.metadata"))?;
        let id = partition.topic.to_string();
        require!(FilesWellFormed, id_file.ends_with(id.as_bytes()), "{folder:?} has {id_file:?}");
        let (found, expected) = (read(folder.join("leader-epoch-checkpoint"))?, epochs(&segments));
        require!(FilesWellFormed, found == expected, "{folder:?} has {found:?}, not {expected:?}");
    }
    Ok(segments)
}

fn epochs(segments: &[Vec<BatchHeader>]) -> String {
    let mut firsts: Vec<_> = segments.iter().flatten().collect();
    firsts.dedup_by_key(|batch| batch.leader_epoch);
    let lines =
        firsts.iter().map(|batch| format!("{} {}\n", batch.leader_epoch, batch.base_offset));
    format!("0\n{}\n{}", firsts.len(), String::from_iter(lines))
}

fn find_index_fault(
    base: i64,
    batches: &[BatchHeader],
    (offsets, times): (Bytes, Bytes),
    closed: bool,
) -> Option<&'static str> {
    // By last offset: where each batch begins, and each timestamp that is the largest so far.
    let (mut positions, mut peaks) = (BTreeMap::new(), BTreeMap::new());
    let (mut position, mut peak) = (0, -1);
    for batch in batches {
        let last_offset = (batch.last_offset().0 - base) as u32;
        positions.insert(last_offset, position);
        position += batch.size() as i64;
        if batch.max_timestamp > peak {
            peak = batch.max_timestamp;
            peaks.insert(last_offset, peak);
        }
    }
    if offsets.len() % 8 != 0 || times.len() % 12 != 0 {
        return Some("an entry is cut");
    }
    let offsets = offsets.chunks(8).map(|mut entry| (entry.get_u32(), entry.get_u32().into()));
    let times = times.chunks(12).map(|entry| ((&entry[8..]).get_u32(), (&entry[..8]).get_i64()));
    let (offsets, times): (Vec<_>, Vec<_>) = (offsets.collect(), times.collect());
    let fits = |entries: &[(u32, i64)], truth: &BTreeMap<u32, i64>| {
        entries.is_sorted_by(|a, b| a < b)
            && entries.iter().all(|(offset, value)| truth.get(offset) == Some(value))
    };
    let faults = [
        (!fits(&offsets, &positions), "an offset entry is wrong"),
        (!fits(&times, &peaks), "a time entry is wrong"),
        (closed && times.last().map(|entry| entry.1) != Some(peak), "the largest time is missing"),
    ];
    faults.into_iter().find_map(|(found, fault)| found.then_some(fault))
}
