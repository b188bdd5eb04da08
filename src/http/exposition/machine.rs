//! The metrics of shards, the cache, disks and the process.

use std::{fmt, fs};

use super::{Scrape, Sheet};
use crate::metrics::{DiskReading, ShardReading};
use crate::types::ShardId;

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

pub fn write(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    write_shards(scrape, sheet)?;
    write_disks(scrape, sheet)?;
    write_process(scrape, sheet)
}

fn write_shards(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    let each = |value: fn(&ShardReading) -> f64| {
        scrape.shards.iter().enumerate().map(move |(id, shard)| ([("shard", id)], value(shard)))
    };
    let help = "Of the shard's thread. At a rate of 1 the shard is saturated.";
    sheet.counters("hotspool_shard_cpu_seconds", help, each(|it| seconds(it.load.cpu_micros)))?;
    let help = "The times that the shard did not look at its sockets for over 50 ms.";
    sheet.counters("hotspool_shard_stalls", help, each(|it| it.load.stalls as f64))?;
    let stalled = each(|it| seconds(it.load.stalled_micros));
    sheet.counters("hotspool_shard_stalled_seconds", "The length of those stalls.", stalled)?;
    let stuck = (0..scrape.shards.len())
        .map(|id| ([("shard", id)], scrape.stuck_shards.contains(&ShardId(id))));
    sheet.gauges("hotspool_shard_stuck", "1 if it has not answered for 5 s.", stuck)?;
    sheet.gauges(
        "hotspool_shard_replicas",
        "That it owns.",
        each(|it| it.replicas.len() as f64),
    )?;
    let connections = each(|it| it.requests.connections() as f64);
    sheet.gauges("hotspool_shard_connections", "That it serves.", connections)?;
    let used = each(|it| it.cache_used_bytes as f64);
    sheet.gauges("hotspool_cache_used_bytes", "Of the shard's tail cache.", used)?;
    let capacity = each(|it| it.cache_capacity_bytes as f64);
    sheet.gauges("hotspool_cache_capacity_bytes", "Of the shard's tail cache.", capacity)
}

fn write_disks(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    let disks = DiskReading::of_broker(&scrape.shards);
    let disks = || disks.iter().map(|disk| ([("directory", disk.path.as_str())], disk));
    let mut gauges = |name, help, value: fn(&DiskReading) -> Option<f64>| {
        sheet.gauges(name, help, disks().filter_map(|(labels, disk)| Some((labels, value(disk)?))))
    };
    gauges("hotspool_disk_size_bytes", "Of its file system.", |it| Some(it.space?.0 as f64))?;
    gauges("hotspool_disk_available_bytes", "On its file system.", |it| Some(it.space?.1 as f64))?;
    gauges("hotspool_disk_log_bytes", "Of the segments in it.", |it| Some(it.log_bytes as f64))?;
    gauges("hotspool_disk_failed", "1 if it is offline.", |it| Some(it.has_failed.into()))?;
    gauges("hotspool_disk_full", "1 while producers are refused.", |it| Some(it.is_full.into()))?;
    gauges(
        "hotspool_disk_pending_write_seconds",
        "The age of a journal's write in flight.",
        |it| Some(seconds(it.pending_write_micros)),
    )?;
    sheet.histograms(
        "hotspool_disk_write_duration_seconds",
        "Of the journals' writes, with their flush.",
        disks().map(|(labels, disk)| (labels, &disk.journal_writes)),
    )
}

/// Under the names that Prometheus's own libraries use.
fn write_process(scrape: &Scrape, sheet: &mut Sheet) -> fmt::Result {
    let number_after = |file: &str, label: &str| {
        let text = fs::read_to_string(file).ok()?;
        text.split_once(label)?.1.split_whitespace().next()?.parse::<f64>().ok()
    };
    let resident_bytes = number_after("/proc/self/status", "VmRSS:").map(|kib| kib * 1024.0);
    let open_files = fs::read_dir("/proc/self/fd").ok().map(|entries| entries.count() as f64);
    let max_files = number_after("/proc/self/limits", "Max open files");
    for (name, help, value) in [
        ("process_start_time_seconds", "Since 1970.", Some(scrape.started_ms as f64 / 1e3)),
        ("process_resident_memory_bytes", "Without the page cache.", resident_bytes),
        ("process_open_fds", "Files and sockets.", open_files),
        ("process_max_fds", "Their limit.", max_files),
    ] {
        value.map_or(Ok(()), |value| sheet.gauge(name, help, value))?;
    }
    Ok(())
}
