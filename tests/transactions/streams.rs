//! A Kafka Streams application gives exact results under `exactly_once_v2`, on either protocol.
//!
//! `Spending.java` repartitions payments by account, joins them to a table of owners, repartitions
//! them by customer, and keeps a count and a total for each customer and window.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use harness::bank::nodes::{self, Bound, Duty, PARTITIONS};
use harness::bank::program::{Program, frugal};
use harness::commands::send;
use harness::requests::creatable;
use harness::streams::describe_streams_groups;
use harness::{Cluster, Library, Orders, Payments, Receipt, programs};

const ACCOUNTS: usize = 12;
const CUSTOMERS: usize = 5;
const WINDOW_MS: u128 = 10_000;
const PAYMENTS: Orders = Orders {
    library: Library::Librdkafka,
    payer: "shop",
    records_per_second: 20,
    value_bytes: 20,
    settings: &["reconnect.backoff.max.ms=500"],
};

/// For each `CUSTOMER/WINDOW_START`, a count and a total.
type Totals = BTreeMap<String, (usize, usize)>;

#[test]
fn results_are_exact_through_broker_kills_and_a_lost_state_directory() -> Result<()> {
    let settings = &["session.timeout.ms=6000", "heartbeat.interval.ms=500"];
    let mut cluster = crate::started()?;
    let mut shop = Shop::open(&mut cluster, settings)?;
    shop.await_progress(&mut cluster)?;
    // Each node in turn, and so both coordinators and every leader.
    for node in cluster.running() {
        cluster.kill(&[node])?;
        shop.await_progress(&mut cluster).with_context(|| format!("without node {node}"))?;
        cluster.start(&[node])?;
        cluster.await_in_sync("spending")?;
    }

    // Its successor has another `transactional.id`, so an open transaction has to time out.
    shop.application.kill()?;
    shop.application = start_application(&cluster, "successor", settings)?;
    cluster.wait_for("both stores to be restored", |_| {
        let successor = shop.application.catch_up()?;
        let (owners, totals) = (restored(successor, "owners")?, restored(successor, "totals")?);
        Ok((owners >= ACCOUNTS && totals > 0).then_some(()))
    })?;
    shop.await_progress(&mut cluster)?;

    cluster.wait_for("the application to delete what it has repartitioned", |cluster| {
        let starts = nodes::offsets(cluster, "spending-by-account-repartition", Bound::LogStart)?;
        Ok(starts.filter(|starts| starts.iter().any(|&start| start > 0)).map(drop))
    })?;

    // Its offsets and internal topics serve under the other protocol too.
    shop.application.finish()?;
    let coordinator = Duty::GroupCoordinator("spending").node(&mut cluster)?;
    cluster.client(coordinator)?.await_group("spending", |it| *it.group_state == *"Empty")?;
    let settings = &["group.protocol=streams", "num.stream.threads=2"];
    shop.application = start_application(&cluster, "convert", settings)?;
    shop.await_progress(&mut cluster).context("under the streams protocol")?;
    shop.close(&mut cluster)
}

#[test]
fn results_are_exact_under_the_streams_protocol_while_instances_come_and_go() -> Result<()> {
    let settings = &["group.protocol=streams"];
    let mut cluster = crate::started()?;
    cluster.any_client()?.set_group("spending", &[("streams.num.standby.replicas", "1")])?;
    let mut shop = Shop::open(&mut cluster, settings)?;
    let mut second = start_application(&cluster, "second", settings)?;
    let two = await_tasks(&mut cluster, 2)?;
    cluster.await_partitions("spending-totals-changelog", |it| it.replicas.len() == 3)?;
    shop.await_progress(&mut cluster)?;
    cluster.wait_for("a standby task to copy totals, and queries to find both copies", |_| {
        second.tell(&owner(0))?;
        let has_copied = |it: &Program| it.said("copied").any(|store| store == "totals");
        let has_copied = has_copied(shop.application.catch_up()?) | has_copied(second.catch_up()?);
        let mut hosts = second.said("located");
        let is_found = hosts.any(|it| ["application second", "second application"].contains(&it));
        Ok((has_copied && is_found).then_some(()))
    })?;

    let third = start_application(&cluster, "third", settings)?;
    let three = await_tasks(&mut cluster, 3)?;
    assert!(two.iter().all(|(host, had)| three[host].is_subset(had)), "{two:?} {three:?}");
    let coordinator = Duty::GroupCoordinator("spending").node(&mut cluster)?;
    cluster.kill(&[coordinator])?;
    shop.await_progress(&mut cluster).context("with another coordinator")?;
    assert_eq!(await_tasks(&mut cluster, 3)?, three);
    cluster.start(&[coordinator])?;
    cluster.await_in_sync("spending")?;

    // The session is shortened only now, so that no slow instance has lost its tasks before.
    cluster.any_client()?.set_group("spending", &[("streams.session.timeout.ms", "3000")])?;
    second.finish()?;
    await_tasks(&mut cluster, 2)?;
    std::mem::replace(&mut shop.application, third).kill()?;
    await_tasks(&mut cluster, 1)?;
    shop.await_progress(&mut cluster)?;
    shop.close(&mut cluster)?;

    let mut client = cluster.any_client()?;
    client.create(creatable("misfit-totals-changelog", PARTITIONS as i32 + 1, &[]))?;
    let mut misfit =
        start_application(&cluster, "misfit", &[settings[0], "application.id=misfit"])?;
    ensure!(!misfit.await_exit()?.success());
    let failure = String::from_iter(misfit.said("failed"));
    assert!(failure.contains("misfit-totals-changelog needs 4 partitions, and has 5"), "{failure}");
    Ok(())
}

/// Waits until so many instances have even shares, and then gives the active tasks of each.
fn await_tasks(
    cluster: &mut Cluster,
    instances: usize,
) -> Result<BTreeMap<String, BTreeSet<String>>> {
    const SUBTOPOLOGIES: usize = 3;
    cluster.wait_for(&format!("a stable group of {instances}"), |cluster| {
        let request = describe_streams_groups(&["spending"]);
        let replies = cluster.running().into_iter().map(|id| cluster.client(id)?.call(1, &request));
        let mut groups = replies.flatten().flat_map(|reply| reply.groups);
        let stable =
            groups.find(|it| *it.group_state == *"Stable" && it.members.len() == instances);
        let shares = stable.into_iter().flat_map(|group| group.members).map(|member| {
            let tasks = member.assignment.active_tasks.iter().flat_map(|run| {
                run.partitions.iter().map(|partition| format!("{}_{partition}", run.subtopology_id))
            });
            (member.user_endpoint.unwrap_or_default().host.to_string(), BTreeSet::from_iter(tasks))
        });
        let shares = BTreeMap::from_iter(shares);
        let is_even = shares.values().all(|it| it.len() * instances == SUBTOPOLOGIES * PARTITIONS);
        Ok((is_even && shares.len() == instances).then_some(shares))
    })
}

struct Shop {
    payments: Payments,
    paid: Vec<Receipt>,
    application: Program,
    auditor: Program,
}

impl Shop {
    fn open(cluster: &mut Cluster, settings: &[&str]) -> Result<Self> {
        nodes::create_topics(cluster, &["payments", "owners", "spending"])?;
        let owners = (0..ACCOUNTS).map(|account| format!("account-{account}:{}\n", owner(account)));
        // Java's partitioner, since the two sides of a join must agree.
        send(cluster, "-t owners -K : -X partitioner=murmur2 -l", &owners.collect::<String>())?;
        Ok(Self {
            application: start_application(cluster, "application", settings)?,
            payments: Payments::send(&cluster.bootstrap(), "payments", PARTITIONS, PAYMENTS)?,
            paid: Vec::new(),
            auditor: Program::auditor(cluster, &["spending"])?,
        })
    }

    /// Waits until there are more results than there have been payments so far.
    fn await_progress(&mut self, cluster: &mut Cluster) -> Result<()> {
        self.paid.extend(self.payments.receipts()?);
        let wanted = self.paid.len() + PAYMENTS.records_per_second as usize;
        await_results(cluster, &mut self.application, &mut self.auditor, wanted)
    }

    fn close(mut self, cluster: &mut Cluster) -> Result<()> {
        self.paid.extend(self.payments.finish()?);
        await_results(cluster, &mut self.application, &mut self.auditor, self.paid.len())?;
        self.application.finish()?;
        nodes::await_stable(cluster, "spending")?;
        self.auditor.finish()?;
        assert_eq!(results(&self.auditor)?, expected(&self.paid)?);
        Ok(())
    }
}

/// With an empty state directory. Its name is also the host of its endpoint.
fn start_application(cluster: &Cluster, name: &str, settings: &[&str]) -> Result<Program> {
    let mut command = frugal(programs::java("Spending")?);
    // RocksDB unpacks its library there under a fixed name, which crashes another JVM that is loading it.
    let directory = cluster.directory().join(name);
    std::fs::create_dir(&directory)?;
    command.env("ROCKSDB_SHAREDLIB_DIR", &directory);
    command.arg(cluster.bootstrap()).args(settings);
    command.args(["commit.interval.ms=300", "repartition.purge.interval.ms=1000"]);
    command.arg(format!("application.server={name}:1"));
    command.arg(format!("state.dir={}", directory.join("state").display()));
    Program::start(name, &mut command)
}

fn await_results(
    cluster: &mut Cluster,
    application: &mut Program,
    auditor: &mut Program,
    wanted: usize,
) -> Result<()> {
    cluster.wait_for(&format!("{wanted} results"), |_| {
        let count = auditor.catch_up()?.values_read().count();
        application.catch_up().map(|_| (count >= wanted).then_some(()))
    })
}

/// How many records the application has read from a store's changelog.
fn restored(application: &Program, store: &str) -> Result<usize> {
    application.said(&format!("restored {store}")).map(|count| Ok(count.parse::<usize>()?)).sum()
}

fn owner(account: usize) -> String {
    format!("customer-{}", account % CUSTOMERS)
}

fn expected(paid: &[Receipt]) -> Result<Totals> {
    let mut totals = Totals::new();
    for Receipt { number: amount, sent, .. } in paid {
        let window =
            sent.duration_since(SystemTime::UNIX_EPOCH)?.as_millis() / WINDOW_MS * WINDOW_MS;
        let key = format!("{}/{window}", owner(amount % ACCOUNTS));
        let (count, total) = totals.entry(key).or_default();
        (*count, *total) = (*count + 1, *total + amount);
    }
    Ok(totals)
}

/// The last result of each customer and window. Fails unless their counts went up one by one.
fn results(auditor: &Program) -> Result<Totals> {
    let mut totals = Totals::new();
    for result in auditor.values_read() {
        let fields: Vec<_> = result.split('/').collect();
        let last = totals.entry(fields[..2].join("/")).or_default();
        let next = (fields[2].parse()?, fields[3].parse()?);
        ensure!(next.0 == last.0 + 1, "{result} follows {last:?}");
        *last = next;
    }
    Ok(totals)
}
