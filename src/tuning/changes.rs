//! Writing the kernel's files, and the record of what they held before.
//!
//! The record is in `/run`, so it ends with the changes themselves at a reboot.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Item, Machine, Report, Setting, State};

const DIRECTORY: &str = "/run/hotspool-tune";
const VERSION: u32 = 1;

/// How Linux refuses to move an interrupt that it manages: EIO, and in later versions EPERM.
const MANAGED_INTERRUPT_CODES: [i32; 2] = [5, 1];

#[derive(Serialize, Deserialize)]
struct Originals {
    version: u32,
    files: BTreeMap<PathBuf, Original>,
}

#[derive(Serialize, Deserialize)]
struct Original {
    item: Item,
    value: String,
}

struct Record {
    path: PathBuf,
    originals: Originals,
    _lock: File,
}

impl Record {
    fn open(machine: &Machine) -> Result<Self> {
        let locking = || {
            let directory = machine.make_directory(Path::new(DIRECTORY))?;
            let lock = File::open(&directory)?;
            lock.lock()?;
            io::Result::Ok((directory.join("originals.json"), lock))
        };
        let (path, _lock) = locking().with_context(|| {
            format!("cannot write in {:?}; run this as root", machine.real_path(DIRECTORY))
        })?;
        let read = || match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Originals { version: VERSION, files: BTreeMap::new() })
            }
            bytes => {
                let originals: Originals = serde_json::from_slice(&bytes?)?;
                ensure!(originals.version == VERSION, "another version of Hotspool wrote it");
                Ok(originals)
            }
        };
        let originals = read().with_context(|| {
            format!("cannot read {path:?}; delete it to give up undoing the earlier changes")
        })?;
        Ok(Self { path, originals, _lock })
    }

    fn save(&self) -> Result<()> {
        let draft = self.path.with_extension("new");
        let text = serde_json::to_vec_pretty(&self.originals)?;
        // One that is left over may be a link.
        let _ = fs::remove_file(&draft);
        File::create_new(&draft)
            .and_then(|mut file| file.write_all(&text))
            .and_then(|()| fs::rename(&draft, &self.path))
            .with_context(|| format!("cannot write {:?}", self.path))
    }
}

/// Makes the changes that the reports ask for. One that fails does not stop the others.
pub fn apply(machine: &Machine, reports: &mut [Report]) -> Result<()> {
    let mut record = Record::open(machine)?;
    let mut pending = Vec::new();
    for Report { item, settings, .. } in reports {
        for setting in settings.iter_mut().filter(|setting| setting.state == State::ToChange) {
            // What an earlier run found is the older value, and so the one to go back to.
            let original = Original { item: *item, value: setting.found.clone() };
            record.originals.files.entry(setting.path.clone()).or_insert(original);
            pending.push((*item, setting));
        }
    }
    record.save()?;
    pending.into_iter().for_each(|(item, setting)| write(machine, item, setting));
    Ok(())
}

/// Puts back what the items' files held before they were first changed.
pub fn undo(machine: &Machine, items: &[Item]) -> Result<Vec<Report>> {
    let mut record = Record::open(machine)?;
    let mut reports: Vec<_> = items.iter().copied().map(Report::new).collect();
    record.originals.files.retain(|path, Original { item, value }| {
        let Some(report) = reports.iter_mut().find(|it| it.item == *item) else { return true };
        // Its device has been removed.
        let Some(found) = machine.value(path) else { return false };
        report.want(path.clone(), found, value.clone());
        let setting = report.settings.last_mut().expect("it has just been added");
        if setting.state == State::ToChange {
            write(machine, *item, setting);
        }
        matches!(setting.state, State::Failed(_))
    });
    record.save()?;
    reports.retain(|report| !report.settings.is_empty());
    Ok(reports)
}

fn write(machine: &Machine, item: Item, setting: &mut Setting) {
    let is_managed = |code| item == Item::IrqAffinity && MANAGED_INTERRUPT_CODES.contains(&code);
    setting.state = match machine.write(&setting.path, &setting.wanted) {
        Ok(()) => State::Changed,
        Err(error) if error.raw_os_error().is_some_and(is_managed) => State::Managed,
        Err(error) => State::Failed(error.to_string()),
    };
}
