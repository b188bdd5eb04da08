//! When a log is cleaned, and what must not stop that.

use std::path::Path;

use harness::{Batch, Codec, reseal};

use super::super::site::{Site, below, eventually, on_sites, sleep_ms};
use super::model::{Policy, Reading, Standing, is_marker};
use super::table::{Table, hasten, put, tombstone};
use crate::record::{BatchHeader, HEADER_BYTES};
use crate::runtime::{self, wall_clock_ms};

pub const COMPACT: Policy = Policy {
    compacts: true,
    delete_retention_ms: 5000,
    min_lag_ms: 0,
    retention_ms: None,
    retention_bytes: None,
};

/// With these, each batch of [`large`] records is a segment, and is cleaned once it is closed.
pub const EAGER: [(&str, &str); 2] =
    [("internal.segment.bytes", "1500"), ("min.cleanable.dirty.ratio", "0")];

/// Many backoffs, in which a pass that is due would have been made.
const AMPLE_MS: usize = 2000;

fn large(key: &str) -> [harness::Record; 1] {
    [put(key.to_owned(), vec![7; 1000])]
}

pub async fn write_each(table: &mut Table<'_>, keys: &str) {
    for key in keys.split(' ') {
        table.write(large(key)).await;
    }
}

async fn await_offsets(table: &Table<'_>, node: usize, offsets: &[i64]) {
    table.read_until(node, &format!("{offsets:?}"), |it| it.offsets() == offsets).await;
}

/// Makes a pass due, and gives it time.
pub async fn cause_a_pass(table: &mut Table<'_>) {
    write_each(table, "filler filler").await;
    sleep_ms(500).await;
}

#[test]
fn a_pass_waits_for_the_dirty_ratio() {
    on_sites(1, async |site| {
        site.set("log.cleaner.enable", false);
        hasten(site);
        let mut table = Table::create(site, "table", COMPACT, &EAGER[..1]).await;
        write_each(&mut table, "a a b c d").await;
        sleep_ms(AMPLE_MS).await;
        assert_eq!(table.read(0).await.offsets(), [0, 1, 2, 3, 4], "the cleaner is off");

        site.set("log.cleaner.enable", true);
        site.restart(0);
        await_offsets(&table, 0, &[1, 2, 3, 4]).await;
        // Three segments are clean, and three dirty ones are no more than half.
        write_each(&mut table, "a b e").await;
        site.stop(0).await;
        site.start(0);
        sleep_ms(AMPLE_MS).await;
        assert_eq!(table.read(0).await.offsets(), [1, 2, 3, 4, 5, 6, 7]);
        write_each(&mut table, "f").await;
        await_offsets(&table, 0, &[3, 4, 5, 6, 7, 8]).await;
    });
}

#[test]
fn the_maximum_lag_reaches_a_quiet_active_segment_whatever_the_ratio() {
    on_sites(1, async |site| {
        hasten(site);
        let settings = [("max.compaction.lag.ms", "10000"), ("min.cleanable.dirty.ratio", "1")];
        let mut table = Table::create(site, "table", COMPACT, &settings).await;
        let began_ms = wall_clock_ms();
        write_each(&mut table, "a b a").await;
        await_offsets(&table, 0, &[1, 2]).await;
        assert!((10_000..12_000).contains(&(wall_clock_ms() - began_ms)));
    });
}

#[test]
fn small_segments_are_merged_and_an_unchanged_one_is_not_rewritten() {
    on_sites(1, async |site| {
        hasten(site);
        let mut table = Table::create(site, "table", COMPACT, &EAGER).await;
        write_each(&mut table, "a b c").await;
        eventually("a pass", async || site.log().contains("up to offset 2").then_some(())).await;
        assert!(table.files(0, "swap").is_empty());

        write_each(&mut table, &["x"; 20].join(" ")).await;
        await_offsets(&table, 0, &[0, 1, 2, 21, 22]).await;
        cause_a_pass(&mut table).await;
        table.read_until(0, "few segments", |_| table.files(0, "log").len() <= 8).await;
    });
}

#[test]
fn a_consumer_gets_to_an_open_transaction_though_all_before_it_has_gone() {
    on_sites(1, async |site| {
        hasten(site);
        let mut table = Table::create(site, "table", COMPACT, &EAGER).await;
        table.write_as(2, Codec::None, large("aborted")).await;
        table.write_as(3, Codec::None, large("open")).await;
        table.write_as(2, Codec::None, large("aborted")).await;
        table.end_transaction(2, Standing::Aborted).await;
        write_each(&mut table, "later later later").await;
        await_offsets(&table, 0, &[1, 2, 4, 5, 6]).await;

        table.end_transaction(3, Standing::Committed).await;
        await_offsets(&table, 0, &[1, 5, 6]).await;
    });
}

#[test]
fn a_pass_that_fills_the_map_goes_on_inside_a_batch() {
    on_sites(1, async |site| {
        hasten(site);
        let settings = [("max.compaction.lag.ms", "1000")];
        let mut table = Table::create(site, "table", COMPACT, &settings).await;
        let records = (0..900).map(|number| put(format!("key {}", number % 300), "value"));
        table.write_as(1, Codec::ALL[below(Codec::ALL.len())], records).await;
        await_offsets(&table, 0, &Vec::from_iter(600..900)).await;
        assert!(site.log().matches("until the key map was full").count() > 5);
    });
}

#[test]
fn the_rate_holds_a_pass_back_and_not_a_stop() {
    on_sites(1, async |site| {
        site.set("log.cleaner.enable", false);
        hasten(site);
        let mut table = Table::create(site, "table", COMPACT, &EAGER).await;
        write_each(&mut table, &["a"; 21].join(" ")).await;
        site.set("log.cleaner.enable", true);
        site.set("log.cleaner.io.max.bytes.per.second", "2e3");
        site.restart(0);
        sleep_ms(AMPLE_MS).await;
        let stopping_at = runtime::now();
        site.stop(0).await;
        assert!((runtime::now() - stopping_at).as_secs() < 5);

        site.start(0);
        await_offsets(&table, 0, &[19, 20]).await;
        // It reads each of twenty segments twice.
        assert!((18..30).contains(&(runtime::now() - stopping_at).as_secs()));
    });
}

/// Changes the first batch of a stopped broker's first segment.
async fn spoil(site: &Site, table: &Table<'_>, change: impl Fn(&mut [u8])) {
    let path = table.files(0, "log").remove(0);
    let original = site.peek(0, &path).unwrap();
    let mut spoiled = original[..BatchHeader::parse(&original).unwrap().size()].to_vec();
    change(&mut spoiled);
    site.overwrite(0, &path, 0, spoiled).await;
}

#[test]
fn a_bad_partition_is_reported_and_does_not_stop_the_others() {
    on_sites(1, async |site| {
        site.set("log.cleaner.enable", false);
        site.set("hotspool.shards", 1);
        site.set("hotspool.scrub.bytes.per.second", 0);
        hasten(site);
        let mut tables = Vec::new();
        for name in ["flipped", "unreadable", "sound"] {
            tables.push(Table::create(site, name, COMPACT, &EAGER).await);
            write_each(tables.last_mut().unwrap(), "a a a").await;
        }
        site.stop(0).await;
        spoil(site, &tables[0], |batch| batch[500] ^= 1).await;
        spoil(site, &tables[1], |batch| {
            batch[HEADER_BYTES] ^= 2;
            reseal(batch);
        })
        .await;
        let spoiled = || [0, 1].map(|place| site.peek(0, &tables[place].files(0, "log")[0]));
        let before = spoiled();

        // So that the next try of a failed log, 40 backoffs later, is long after the count.
        site.set("log.cleaner.backoff.ms", 500);
        site.set("log.cleaner.enable", true);
        site.start(0);
        await_offsets(&tables[2], 0, &[1, 2]).await;
        // The logs come in any order, and the cleaner pauses after each failure.
        sleep_ms(3 * AMPLE_MS).await;
        assert_eq!(spoiled(), before);
        let log = site.log();
        assert_eq!(log.matches("position 0: a batch fails its checksum").count(), 1, "{log}");
        assert_eq!(log.matches("the batch at offset 0 is unreadable").count(), 1, "{log}");
        write_each(&mut tables[2], "a").await;
        await_offsets(&tables[2], 0, &[2, 3]).await;
    });
}

/// The pass is to leave the offsets 2, 3 and 4.
async fn shortly_before_a_pass(site: &Site) -> Table<'_> {
    hasten(site);
    let policy = Policy { min_lag_ms: 3000, ..COMPACT };
    let mut table = Table::create(site, "table", policy, &EAGER).await;
    write_each(&mut table, "a b a b c").await;
    sleep_ms(1000).await;
    table
}

#[test]
fn a_pass_that_finds_the_disk_full_loses_nothing_and_is_made_later() {
    on_sites(1, async |site| {
        let table = shortly_before_a_pass(site).await;
        site.machines[0].with_disk(|disk| disk.set_capacity_bytes(Some(0)));
        table.read_until(0, "a refusal", |_| site.log().contains("cannot compact")).await;
        site.machines[0].with_disk(|disk| disk.set_capacity_bytes(None));
        await_offsets(&table, 0, &[2, 3, 4]).await;
    });
}

#[test]
fn a_swap_outlasts_a_lack_of_descriptors() {
    on_sites(1, async |site| {
        let table = shortly_before_a_pass(site).await;
        // A pass opens the folder before it commits a swap, and again after.
        let mut opens = 0;
        let every_second = move |path: &Path| {
            path.ends_with("table-0") && {
                opens += 1;
                opens % 2 == 0
            }
        };
        site.machines[0].with_disk(|disk| disk.refuse_opens(every_second));
        await_offsets(&table, 0, &[2, 3, 4]).await;
        assert!(!site.log().contains("offline"), "{}", site.log());
    });
}

#[test]
fn a_pass_that_does_not_fit_neither_fills_the_disk_nor_bars_a_smaller_one() {
    on_sites(1, async |site| {
        site.set("hotspool.shards", 1);
        hasten(site);
        let settings = [("max.compaction.lag.ms", "60000")];
        let mut table = Table::create(site, "table", COMPACT, &settings).await;
        let mut small = Table::create(site, "small", COMPACT, &settings).await;
        for (table, keys) in [(&mut table, 20), (&mut small, 6)] {
            for number in [0].into_iter().chain(0..keys) {
                table.write([put(format!("key {number}"), vec![7; 100_000])]).await;
            }
        }
        let machine = site.machines[0];
        machine.with_disk(|disk| disk.set_capacity_bytes(Some(disk.used_bytes() + 1_500_000)));
        sleep_ms(60_000).await;
        eventually("a refusal", async || site.log().contains("cannot compact").then_some(())).await;
        await_offsets(&small, 0, &Vec::from_iter(1..7)).await;
        let log = site.log();
        let mut refused = Vec::from_iter(
            log.split("cannot compact partition").skip(1).filter_map(|rest| rest.split(':').next()),
        );
        refused.dedup();
        assert_eq!(refused.len(), 1, "{refused:?}");
        assert_eq!(machine.with_disk(|disk| disk.activity().refusals_for_space), 0);

        machine.with_disk(|disk| disk.set_capacity_bytes(None));
        await_offsets(&table, 0, &Vec::from_iter(1..21)).await;
    });
}

#[test]
fn tombstones_and_markers_wait_for_a_replica_that_is_away() {
    on_sites(3, async |site| {
        hasten(site);
        let policy = Policy { delete_retention_ms: 1000, ..COMPACT };
        let mut table = Table::create(site, "table", policy, &EAGER).await;
        write_each(&mut table, "deleted").await;
        table.write_as(2, Codec::None, large("aborted")).await;
        let away = below(3);
        table.read(away).await;
        site.crash(away);

        table.end_transaction(2, Standing::Aborted).await;
        table.write([tombstone("deleted")]).await;
        table.write_as(2, Codec::None, large("committed")).await;
        table.end_transaction(2, Standing::Committed).await;
        let has_tombstone = |it: &Reading| it.records().any(|(_, record)| record.value.is_none());
        let has_abort = |it: &Reading| {
            let is_abort = |batch: &Batch| batch.records[0].key.as_deref() == Some(&[0; 4]);
            it.batches.iter().any(|it| is_marker(it) && !it.records.is_empty() && is_abort(it))
        };
        for _ in 0..10 {
            cause_a_pass(&mut table).await;
        }
        for node in [(away + 1) % 3, (away + 2) % 3] {
            let reading = table.read(node).await;
            assert!(reading.offsets()[0] > 1, "what they delete has gone");
            assert!(has_tombstone(&reading) && has_abort(&reading));
        }

        site.start(away);
        table.read(away).await;
        for _ in 0..10 {
            cause_a_pass(&mut table).await;
        }
        for node in 0..3 {
            let reading = table.read(node).await;
            assert!(!has_tombstone(&reading) && !has_abort(&reading), "on node {node}");
        }
    });
}
