//! The file systems that hold the data, and the disks under them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Machine, Report};

/// A partition of a volume in an encrypted array has five layers.
const MOST_DEVICE_LAYERS: usize = 16;

const NO_BARRIERS: &str =
    "flushes do not reach the disk, so a power cut loses acknowledged records";
const HARMFUL_OPTIONS: [(&str, &str); 7] = [
    ("nobarrier", NO_BARRIERS),
    ("barrier=0", NO_BARRIERS),
    ("data=journal", "ext4 then sends direct writes through the page cache"),
    ("discard", "deleting segments then holds up writes; use fstrim.timer instead"),
    ("sync", "every write then waits for a flush of its own"),
    ("dirsync", "every new segment then waits for a flush of its own"),
    ("ro", "nothing can be written"),
];

struct Mount {
    /// As `major:minor`.
    device: String,
    point: PathBuf,
    kind: String,
    options: Vec<String>,
}

/// The directory, or the one in which the broker would create it.
pub fn nearest_existing(directory: &Path) -> Option<PathBuf> {
    std::path::absolute(directory).ok()?.ancestors().find_map(|path| path.canonicalize().ok())
}

fn mount_of(machine: &Machine, directory: &Path) -> Option<Mount> {
    let directory = nearest_existing(directory)?;
    let table = machine.text("/proc/self/mountinfo")?;
    let mounts = table.lines().filter_map(parse_mount);
    // Of mounts on one point the last hides the others, and `max_by_key` takes the last.
    mounts
        .filter(|mount| directory.starts_with(&mount.point))
        .max_by_key(|mount| mount.point.components().count())
}

/// A line of mountinfo, as proc(5) describes it.
fn parse_mount(line: &str) -> Option<Mount> {
    let (mount, file_system) = line.split_once(" - ")?;
    let [_, _, device, _, point, options, ..] = mount.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let [kind, _, more_options] = file_system.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let point = escapes.iter().fold(point.to_owned(), |text, (code, it)| text.replace(code, it));
    let options = options.split(',').chain(more_options.split(',')).map(str::to_owned).collect();
    Some(Mount { device: device.into(), point: point.into(), kind: kind.into(), options })
}

/// The whole disks under the directories, through partitions, RAID and the device mapper.
fn disks(machine: &Machine, directories: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mounts = directories.iter().filter_map(|directory| mount_of(machine, directory));
    let mut layer: Vec<_> =
        mounts.map(|mount| Path::new("/sys/dev/block").join(mount.device)).collect();
    let mut disks = BTreeSet::new();
    for _ in 0..MOST_DEVICE_LAYERS {
        for link in std::mem::take(&mut layer) {
            let Ok(mut device) = machine.resolve(link) else { continue };
            if machine.has(device.join("partition")) {
                device.pop();
            }
            match machine.entries(device.join("slaves")) {
                below if below.is_empty() => _ = disks.insert(device),
                below => layer.extend(below),
            }
        }
    }
    disks
}

pub fn scheduler(machine: &Machine, directories: &[PathBuf], report: &mut Report) {
    for disk in disks(machine, directories) {
        // Virtual disks claim to spin, whatever is behind them.
        let name = disk.file_name().unwrap_or_default().to_string_lossy();
        let spins = machine.value(disk.join("queue/rotational")).is_some_and(|it| it == "1")
            && !(name.starts_with("vd") || name.starts_with("xvd"));
        let wanted = if spins { "mq-deadline" } else { "none" };
        report.want_value(machine, disk.join("queue/scheduler"), wanted);
    }
}

/// With 2, a request completes on the very core that made it.
pub fn completions(machine: &Machine, directories: &[PathBuf], report: &mut Report) {
    for disk in disks(machine, directories) {
        report.want_value(machine, disk.join("queue/rq_affinity"), "2");
    }
}

/// Only advice: these take a new file system, or a change of `/etc/fstab`.
pub fn file_systems(machine: &Machine, directories: &[PathBuf], report: &mut Report) {
    for directory in directories {
        let Some(Mount { point, kind, options, .. }) = mount_of(machine, directory) else {
            continue;
        };
        let found = format!("{directory:?} is on {kind}, mounted at {point:?}.");
        match kind.as_str() {
            "xfs" | "ext4" => report.notes.push(found),
            "tmpfs" | "ramfs" => {
                report.advice.push(format!("{found} A reboot erases it: use XFS or ext4."));
            }
            _ => report.advice.push(format!("{found} Only XFS and ext4 are tested.")),
        }
        for (option, harm) in HARMFUL_OPTIONS {
            if options.iter().any(|present| present == option) {
                report.advice.push(format!("Mount {point:?} without `{option}`: {harm}."));
            }
        }
    }
}
