//! Flipped bits in closed segments.

use std::path::{Path, PathBuf};

use crate::record::HEADER_BYTES;
use crate::runtime::simulated::Disk;
use crate::simulation::consumer::fails_checksum;
use crate::simulation::stage::Stage;

pub fn closed_segments(stage: &Stage, disk: &Disk) -> Vec<PathBuf> {
    let in_folder = |folder| {
        let mut segments = segments_in(disk, folder);
        segments.pop();
        segments
    };
    folders(stage).into_iter().flat_map(in_folder).collect()
}

/// Hits the first batch.
pub fn inflict(disk: &mut Disk, segment: &Path) {
    disk.decay(segment, HEADER_BYTES as u64).expect("the segment has a record");
}

pub fn is_repaired(stage: &Stage, disk: &Disk) -> bool {
    let mut segments = folders(stage).into_iter().flat_map(|folder| segments_in(disk, folder));
    segments.all(|path| !fails_checksum(&disk.peek(&path).expect("it was listed")))
}

fn folders(stage: &Stage) -> Vec<PathBuf> {
    let history = stage.history.borrow();
    let names = history.live_partitions().into_iter().map(|partition| history.name(partition));
    names
        .flat_map(|name| stage.plan.log_dirs.iter().map(move |at| Path::new(at).join(&name)))
        .collect()
}

fn segments_in(disk: &Disk, folder: PathBuf) -> Vec<PathBuf> {
    let entries = disk.list(&folder).unwrap_or_default().into_iter();
    let segments = entries.filter(|it| it.name.ends_with(".log") && it.size > HEADER_BYTES as u64);
    segments.map(|entry| folder.join(entry.name)).collect()
}
