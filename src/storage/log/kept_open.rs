//! Keeping a segment open while fetches go through it.
//!
//! The kernel keeps the state of its read-ahead with the open file. A file that is opened for each
//! fetch never gets beyond small folios, which cost three times the CPU to read and to free.

use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use crate::runtime::{self, fs::File};
use crate::storage::Cache;

/// A file is closed after one or two of these without a reader.
pub const IDLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct KeptOpen(Mutex<Weak<Kept>>);

struct Kept {
    file: File,
    /// The folder's, when the file was opened.
    history: u32,
    is_in_use: AtomicBool,
}

impl KeptOpen {
    pub fn get(&self, history: u32) -> Option<File> {
        let kept = self.lock().upgrade().filter(|kept| kept.history == history)?;
        kept.is_in_use.store(true, Relaxed);
        Some(kept.file.clone())
    }

    /// A full shard admits no more, since a consumer that goes round more segments than there is
    /// room for would push each out before it came back to it.
    pub fn keep(&self, file: &File, history: u32, cache: &Rc<Cache>) {
        if cache.open_segments.get() >= cache.tuning.open_segments || self.get(history).is_some() {
            return;
        }
        file.expect_sequential_reads();
        let kept = Arc::new(Kept { file: file.clone(), history, is_in_use: true.into() });
        *self.lock() = Arc::downgrade(&kept);
        cache.open_segments.update(|count| count + 1);
        let cache = cache.clone();
        runtime::spawn(async move {
            while kept.is_in_use.swap(false, Relaxed) {
                runtime::sleep(IDLE).await;
            }
            let file = kept.file.clone();
            drop(kept);
            file.close().await;
            cache.open_segments.update(|count| count - 1);
        });
    }

    fn lock(&self) -> MutexGuard<'_, Weak<Kept>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}
