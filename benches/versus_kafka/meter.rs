//! What the broker costs, read from the kernel's counters.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::{SysconfVar, sync, sysconf};

// Columns of /proc/PID/stat, counted from the one after the command's name.
const USER_AND_SYSTEM: [usize; 2] = [11, 12];
const START_TIME: [usize; 1] = [19];

/// What one window cost.
#[derive(Default)]
pub struct Cost {
    pub window_seconds: f64,
    /// The machine's busy time less the generator's, and at least the broker's process time.
    pub broker_seconds: f64,
    pub broker_process_seconds: f64,
    pub generator_seconds: f64,
    pub disk_written_bytes: u64,
    pub disk_read_bytes: u64,
    pub resident_bytes: u64,
}

impl Cost {
    /// Becomes the cost of this window and a later one.
    pub fn add(&mut self, later: Self) {
        self.window_seconds += later.window_seconds;
        self.broker_seconds += later.broker_seconds;
        self.broker_process_seconds += later.broker_process_seconds;
        self.generator_seconds += later.generator_seconds;
        self.disk_written_bytes += later.disk_written_bytes;
        self.disk_read_bytes += later.disk_read_bytes;
        self.resident_bytes = later.resident_bytes;
    }
}

/// Runs `load` in a window that begins and ends after a `sync`. The generator is this process,
/// and any child that `load` waits for.
pub fn measure<T>(broker_pids: &[u32], load: impl FnOnce() -> Result<T>) -> Result<(T, Cost)> {
    sync();
    let before = Reading::take(broker_pids)?;
    let generator_before = generator_seconds()?;
    let outcome = load()?;
    // What this process spends inside `sync` is work on the broker's files.
    let generator_seconds = generator_seconds()? - generator_before;
    sync();
    let after = Reading::take(broker_pids)?;

    let window_seconds = (after.at - before.at).as_secs_f64();
    let capacity_seconds = window_seconds * after.cores as f64;
    let busy_seconds = capacity_seconds - (after.unused_seconds - before.unused_seconds);
    let broker_process_seconds = after.broker_seconds - before.broker_seconds;
    let cost = Cost {
        window_seconds,
        broker_seconds: (busy_seconds - generator_seconds).max(broker_process_seconds),
        broker_process_seconds,
        generator_seconds,
        disk_written_bytes: after.disk_written_bytes - before.disk_written_bytes,
        disk_read_bytes: after.disk_read_bytes - before.disk_read_bytes,
        resident_bytes: total(broker_pids, resident_bytes)?,
    };
    Ok((outcome, cost))
}

struct Reading {
    at: Instant,
    cores: usize,
    /// Idle, iowait and steal, over all cores. The kernel times the first two exactly, but only
    /// samples user and system time.
    unused_seconds: f64,
    broker_seconds: f64,
    disk_written_bytes: u64,
    disk_read_bytes: u64,
}

impl Reading {
    fn take(broker_pids: &[u32]) -> Result<Self> {
        const IDLE_IOWAIT_STEAL: [usize; 3] = [4, 5, 8];
        let machine = fs::read_to_string("/proc/stat")?;
        let at = Instant::now();
        let paging = fs::read_to_string("/proc/vmstat")?;
        Ok(Self {
            at,
            cores: machine.lines().filter(|line| line.starts_with("cpu")).count() - 1,
            unused_seconds: sum_of_ticks_in_seconds(&machine, &IDLE_IOWAIT_STEAL)?,
            broker_seconds: total(broker_pids, process_seconds)?,
            disk_written_bytes: kibibytes_in_bytes(&paging, "pgpgout ")?,
            disk_read_bytes: kibibytes_in_bytes(&paging, "pgpgin ")?,
        })
    }
}

pub fn total<T: std::iter::Sum>(pids: &[u32], of: fn(u32) -> Result<T>) -> Result<T> {
    pids.iter().copied().map(of).sum()
}

/// Waits for a fifth of a second in which the processes use at most a tenth of a core.
pub fn wait_until_idle(pids: &[u32]) -> Result<()> {
    const LOOK: Duration = Duration::from_millis(200);
    harness::wait_for("the broker to become idle", || {
        let before = total(pids, process_seconds)?;
        std::thread::sleep(LOOK);
        Ok((total(pids, process_seconds)? - before <= LOOK.as_secs_f64() / 10.0).then_some(()))
    })
}

pub fn resident_bytes(pid: u32) -> Result<u64> {
    kibibytes_in_bytes(&fs::read_to_string(format!("/proc/{pid}/status"))?, "VmRSS:")
}

/// The time that a JVM's compiler threads have used. Zero for any other process.
pub fn compiler_seconds(pid: u32) -> Result<f64> {
    // A thread may end between the listing and the read.
    fs::read_dir(format!("/proc/{pid}/task"))?
        .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("stat")).ok())
        .filter(|stat| stat.contains(" CompilerThre)"))
        .map(|stat| stat_seconds(&stat, &USER_AND_SYSTEM))
        .sum()
}

pub fn process_seconds(pid: u32) -> Result<f64> {
    stat_seconds(&fs::read_to_string(format!("/proc/{pid}/stat"))?, &USER_AND_SYSTEM)
}

/// How long ago a process was started.
pub fn age_seconds(pid: u32) -> Result<f64> {
    let uptime = fs::read_to_string("/proc/uptime")?;
    let now: f64 = uptime.split(' ').next().unwrap_or_default().parse()?;
    Ok(now - stat_seconds(&fs::read_to_string(format!("/proc/{pid}/stat"))?, &START_TIME)?)
}

fn stat_seconds(stat: &str, columns: &[usize]) -> Result<f64> {
    let (_, after_name) = stat.rsplit_once(')').context("a stat file names no command")?;
    sum_of_ticks_in_seconds(after_name, columns)
}

fn generator_seconds() -> Result<f64> {
    let mut microseconds = 0;
    for who in [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN] {
        let usage = getrusage(who)?;
        microseconds += (usage.user_time() + usage.system_time()).num_microseconds();
    }
    Ok(Duration::from_micros(microseconds as u64).as_secs_f64())
}

fn sum_of_ticks_in_seconds(text: &str, columns: &[usize]) -> Result<f64> {
    let ticks: u64 = columns.iter().map(|&column| number(text, column)).sum::<Result<_>>()?;
    let ticks_per_second = sysconf(SysconfVar::CLK_TCK)?.context("the tick has no length")?;
    Ok(ticks as f64 / ticks_per_second as f64)
}

fn kibibytes_in_bytes(text: &str, label: &str) -> Result<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(label));
    Ok(number(rest.with_context(|| format!("/proc reports no {label:?}"))?, 0)? * 1024)
}

fn number(text: &str, column: usize) -> Result<u64> {
    Ok(text.split_whitespace().nth(column).context("a line in /proc is too short")?.parse()?)
}
