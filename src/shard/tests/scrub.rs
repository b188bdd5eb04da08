use super::site::{DIRECTORIES, PARTITIONS, Site, below, eventually, on_sites, sleep_ms};

fn scrub_often(site: &Site, node: usize) {
    site.set("hotspool.scrub.rest.ms", 300);
    site.restart(node);
}

fn damaged_copies(site: &Site, node: usize) -> usize {
    DIRECTORIES.iter().map(|directory| site.list(node, format!("{directory}/damaged")).len()).sum()
}

#[test]
fn any_flipped_byte_keeps_the_only_copy_offline_until_it_is_restored() {
    on_sites(1, async |site| {
        site.fill().await;
        scrub_often(site, 0);
        for (extension, span) in
            [("log", usize::MAX), ("log", 61), ("index", 999), ("timeindex", 999)]
        {
            let partition = below(PARTITIONS);
            let file = site.files(0, partition, extension).remove(below(2));
            let position = below(site.peek(0, &file).unwrap().len().min(span));
            site.flip(0, &file, position).await;
            site.await_offline(0, &[partition]).await;

            let log = site.log();
            let (_, complaint) =
                log.rsplit_once(&format!("{file:?} is damaged at position ")).unwrap();
            let named: usize = complaint.split(':').next().unwrap().parse().unwrap();
            assert!((named..named + 10_100).contains(&position), "{named} for {position}");

            site.set("hotspool.scrub.bytes.per.second", 0);
            site.restart(0);
            site.await_offline(0, &[partition]).await;
            site.flip(0, &file, position).await;
            site.set("hotspool.scrub.bytes.per.second", 1 << 23);
            site.restart(0);
            site.await_in_sync().await;
            site.verify([partition]).await;
        }
    });
}

#[test]
fn sound_logs_raise_no_alarm_through_crashes_and_changes_of_leader() {
    on_sites(3, async |site| {
        (0..3).for_each(|node| scrub_often(site, node));
        for _ in 0..3 {
            site.under_load(100, site.crash_a_few_times(below(3))).await;
        }
        site.await_in_sync().await;
        sleep_ms(2000).await;
        site.verify(0..PARTITIONS).await;
        assert!(!site.log().contains("This replica is offline"));
    });
}

#[test]
fn a_slow_scrub_reaches_the_end_on_a_broker_that_restarts_often() {
    on_sites(1, async |site| {
        site.fill().await;
        let last = PARTITIONS - 1;
        site.flip(0, &site.files(0, last, "log")[2], 5000).await;
        site.set("hotspool.scrub.bytes.per.second", 20_000);
        let mut runs = 0;
        while !site.log().contains("is damaged") {
            assert!(runs < 10, "the scrub begins again at each start");
            scrub_often(site, 0);
            sleep_ms(21_000).await;
            runs += 1;
        }
        assert!(runs > 1, "the scrub ignores its rate");
        site.await_offline(0, &[last]).await;
    });
}

#[test]
fn a_damaged_replica_is_rebuilt_through_crashes() {
    on_sites(3, async |site| {
        site.fill().await;
        let node = below(3);
        scrub_often(site, node);
        let file = site.files(node, 0, "log").remove(0);
        let intact = site.peek(node, &file);
        site.flip(node, &file, below(30_000)).await;
        let repair = async {
            site.crash_a_few_times(node).await;
            let is_repaired =
                || site.peek(node, &file) == intact && damaged_copies(site, node) == 0;
            eventually("the repair", async || is_repaired().then_some(())).await;
        };
        site.under_load(200, repair).await;
        site.await_in_sync().await;
        site.verify(0..PARTITIONS).await;
    });
}

#[test]
fn with_every_replica_damaged_somewhere_nothing_is_deleted() {
    on_sites(3, async |site| {
        site.fill().await;
        let mut segments = Vec::new();
        for node in 0..3 {
            let files = site.files(node, 0, "log");
            site.flip(node, &files[node], 5000).await;
            segments.push((files[0].clone(), site.peek(node, &files[0])));
        }
        // Only one broker scrubs. The others learn of their damage from the followers that it stalls.
        scrub_often(site, below(3));
        eventually("all damage to be found", async || {
            (site.log().matches("a batch fails its checksum").count() >= 3).then_some(())
        })
        .await;
        sleep_ms(5000).await;
        // A replica may have been rebuilt from batches that its leader still had in memory.
        if site.leader(0).await.is_some() {
            return site.verify([0]).await;
        }
        for (node, (path, bytes)) in segments.into_iter().enumerate() {
            let kept = site.list(node, path.parent().unwrap().with_file_name("damaged"));
            let mut paths = kept
                .iter()
                .map(|folder| folder.join(path.file_name().unwrap()))
                .chain([path.clone()]);
            assert!(
                paths.any(|path| site.peek(node, &path) == bytes),
                "node {node} deleted its copy"
            );
        }
    });
}

#[test]
fn damage_that_a_fetch_finds_is_remembered_at_the_next_start() {
    on_sites(1, async |site| {
        const LENGTH_POSITION: usize = 8;
        site.fill().await;
        site.set("hotspool.scrub.bytes.per.second", 0);
        site.stop(0).await;
        site.flip(0, &site.files(0, 0, "log")[0], LENGTH_POSITION).await;
        site.start(0);
        site.await_in_sync().await;
        site.call(0, 12, &harness::requests::fetch("orders", [(0, 0)])).await;
        site.await_offline(0, &[0]).await;
        sleep_ms(500).await;
        site.restart(0);
        site.await_offline(0, &[0]).await;
    });
}
