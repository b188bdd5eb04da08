//! The log on a simulated disk. The state that it keeps here is its entries, one after another.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;

use super::*;
use crate::runtime::fs::{self, File, Flush, Mode};
use crate::runtime::simulated::{self, Machine};
use crate::runtime::{BLOCK_BYTES, random_u64, sleep};
use crate::types::NodeId;

const DIRECTORY: &str = "/data/metadata";
const ID: u64 = 7;

impl State for Vec<u8> {
    fn restore(snapshot: &[u8]) -> Result<Self> {
        Ok(snapshot.into())
    }

    fn apply(&mut self, entry: &[u8]) -> Result<()> {
        self.extend(entry);
        Ok(())
    }

    fn snapshot(&self) -> Vec<u8> {
        self.clone()
    }
}

/// The only voter of a quorum.
struct Voter(Raft<Vec<u8>>);

impl Voter {
    async fn open() -> Result<Self> {
        Self::open_as(ID).await
    }

    async fn open_as(id: RaftId) -> Result<Self> {
        let mut log = Log::open(DIRECTORY.into(), id).await?;
        if log.is_empty() {
            let founder = Identity { id, node: NodeId(1), directory: 1, listener: None };
            log.begin(Charter { cluster_id: "c".into(), founders: vec![founder] }, &[]).await?;
        }
        let voter = Self(log.start()?.0);
        voter.write_until(|node| node.active_term().is_some()).await?;
        Ok(voter)
    }

    async fn write_until(&self, is_done: impl Fn(&Node<Vec<u8>>) -> bool) -> Result<()> {
        let done = self.0.until(|node| is_done(node).then_some(Ok(())));
        runtime::first(done, async { self.0.run().await.map(drop) }).await
    }

    async fn add(&self, entry: &[u8]) -> Result<Result<(), Refusal>> {
        let room = self.0.make_room(entry.len(), Growth::Adds).await;
        if room.is_ok() {
            let position = self.0.update(|node| node.propose(entry.into())).unwrap();
            self.write_until(|node| node.fate(position) == Some(Fate::Committed)).await?;
        }
        self.0.failure.take().map_or(Ok(room), Err)
    }

    fn state(&self) -> Vec<u8> {
        self.0.node().state().clone()
    }

    fn used_bytes(&self) -> u64 {
        self.0.files.try_lock().unwrap().used_bytes()
    }
}

async fn file_paths() -> Vec<PathBuf> {
    let entries = fs::list_dir(Path::new(DIRECTORY)).await.unwrap();
    entries.iter().map(|entry| Path::new(DIRECTORY).join(&entry.name)).collect()
}

async fn refusal_to_open() -> String {
    format!("{:#}", Voter::open().await.err().expect("the log opened"))
}

#[derive(Default)]
struct Promises {
    /// Acknowledged, or seen at a start.
    kept: Vec<u8>,
    in_flight: Vec<u8>,
    cuts: usize,
}

async fn check_and_write(promises: Rc<RefCell<Promises>>, entries: usize) -> Result<()> {
    let log = Voter::open().await?;
    {
        let promises = &mut *promises.borrow_mut();
        let state = log.state();
        let beyond = state.strip_prefix(&promises.kept[..]).expect("a committed entry is lost");
        assert!(beyond.is_empty() || beyond == promises.in_flight, "an entry is torn or doubled");
        promises.kept = state;
    }
    let mut random = fastrand::Rng::with_seed(random_u64());
    for _ in 0..entries {
        let length = if random.u8(..8) == 0 { random.usize(1..20_000) } else { 10 };
        let entry = vec![random.u8(..); length];
        promises.borrow_mut().in_flight.clone_from(&entry);
        let used_before = log.used_bytes();
        log.add(&entry).await?.unwrap();
        let promises = &mut *promises.borrow_mut();
        promises.kept.append(&mut promises.in_flight);
        promises.cuts += usize::from(log.used_bytes() < used_before);
    }
    Ok(())
}

/// Lets the process run until a few more writes have begun, and then for a random moment.
async fn wait_for_writes(machine: Machine, count: u64) {
    let (begun, mut writes) = futures::channel::mpsc::unbounded();
    machine.with_disk(|disk| disk.watch_writes(move |_, _, _| drop(begun.unbounded_send(()))));
    let waiting = futures::StreamExt::count(futures::StreamExt::take(&mut writes, count as usize));
    crate::runtime::timeout(Duration::from_secs(60), waiting).await;
    sleep(Duration::from_micros(random_u64() % (1 << (random_u64() % 14)))).await;
}

#[test]
fn no_crash_or_failed_write_loses_or_tears_an_entry() {
    let (mut cuts, mut mangled_blocks, mut injected_errors) = (0, 0, 0);
    for seed in 0..60 {
        let (promises, activity) = simulated::run(seed, async || {
            let machine = Machine::add();
            let promises = Rc::<RefCell<Promises>>::default();
            for _ in 0..12 {
                let failure_rate = if random_u64().is_multiple_of(4) { 0.1 } else { 0.0 };
                machine.with_disk(|disk| disk.set_failure_rate(failure_rate));
                let shared = promises.clone();
                let process = machine.start(async move || {
                    let ended = check_and_write(shared, 150).await;
                    assert!(ended.is_ok() || failure_rate > 0.0, "{ended:?}");
                });
                // The second range ends near the first cut of the log.
                let writes = if random_u64() % 4 < 3 { 0..8 } else { 150..200 };
                wait_for_writes(machine, fastrand::Rng::with_seed(random_u64()).u64(writes)).await;
                process.kill();
                if random_u64() % 3 < 2 {
                    machine.cut_power();
                }
                sleep(Duration::from_secs(1)).await;
            }
            machine.with_disk(|disk| disk.set_failure_rate(0.0));
            let shared = promises.clone();
            let mut last = machine.start(async || check_and_write(shared, 1).await);
            last.exit().await.unwrap().unwrap();
            (promises, machine.with_disk(|disk| disk.activity()))
        });
        cuts += promises.borrow().cuts;
        mangled_blocks += activity.lost_blocks + activity.torn_blocks + activity.garbled_blocks;
        injected_errors += activity.injected_errors;
    }
    assert!(cuts > 0 && mangled_blocks > 0 && injected_errors > 0, "the faults missed their mark");
}

#[test]
fn a_rename_left_unflushed_is_flushed_before_the_older_file_is_reused() {
    for seed in 0..200 {
        simulated::run(seed, async || {
            let machine = Machine::add();
            let mut dying_in_a_cut = machine.start(async || {
                let log = Voter::open().await.unwrap();
                log.add(b"entry").await.unwrap().unwrap();
                let [spare, current] = file_paths().await.try_into().unwrap();
                let file = File::open(&spare, Mode::Write).await.unwrap();
                let copy = fs::read_file(&current).await.unwrap();
                file.write_at(0, vec![copy], Flush::Yes).await.unwrap();
                fs::rename(&spare, &files::path(Path::new(DIRECTORY), 3)).await.unwrap();
            });
            dying_in_a_cut.exit().await.unwrap();
            machine.start(Voter::open);
            wait_for_writes(machine, 1).await;
            machine.cut_power();
            assert_eq!(machine.start(Voter::open).exit().await.unwrap().unwrap().state(), b"entry");
        });
    }
}

#[test]
fn damage_to_the_last_committed_entry_stops_the_start_and_is_located() {
    simulated::run(1, async || {
        let log = Voter::open().await.unwrap();
        let position = log.used_bytes();
        log.add(b"the last entry").await.unwrap().unwrap();
        let path = file_paths().await.pop().unwrap();
        let file = File::open(&path, Mode::Write).await.unwrap();
        file.write_at(position, vec![vec![0; BLOCK_BYTES].into()], Flush::Yes).await.unwrap();
        let expected = format!("cannot read {path:?}: it is damaged at position {position}");
        assert_eq!(refusal_to_open().await, expected);
        assert_eq!(refusal_to_open().await, expected, "the first refusal changed the files");
    });
}

#[test]
fn the_older_file_never_stands_in_for_a_missing_one() {
    for starts in 1..3 {
        simulated::run(1, async move || {
            for _ in 0..starts {
                Voter::open().await.unwrap();
            }
            fs::remove_file(&file_paths().await.pop().unwrap()).await.unwrap();
            assert!(refusal_to_open().await.contains("must have two files"));
        });
    }
}

#[test]
fn the_log_of_another_voter_is_refused() {
    simulated::run(1, async || {
        Voter::open_as(ID + 1).await.unwrap();
        assert!(refusal_to_open().await.contains("belongs to the member 8"));
    });
}

#[test]
fn a_state_larger_than_the_first_files_comes_back() {
    simulated::run(1, async || {
        let log = Voter::open().await.unwrap();
        for fill in 0..5 {
            log.add(&vec![fill; 900_000]).await.unwrap().unwrap();
        }
        assert_eq!(log.state().len(), 4_500_000);
        assert!(Voter::open().await.unwrap().state() == log.state());
    });
}

#[test]
fn idle_ticks_write_nothing_and_keep_the_lead() {
    simulated::run(1, async || {
        let log = Voter::open().await.unwrap();
        let used_bytes = log.used_bytes();
        for _ in 0..100 {
            log.0.update(Node::tick);
            assert!(!log.0.node().has_write_due());
        }
        assert_eq!(log.used_bytes(), used_bytes);
        log.add(b"entry").await.unwrap().unwrap();
        assert_eq!(log.state(), b"entry");
    });
}
