//! A Kafka Streams application gives exact results under `exactly_once_v2`.
//!
//! `Spending.java` repartitions payments by account, joins them to a table of owners, repartitions
//! them by customer, and keeps a count and a total for each customer and window.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use harness::{Cluster, Library, Orders, Payments, Receipt, programs};

use crate::nodes::{self, Bound, PARTITIONS};
use crate::program::{Program, frugal};
use crate::tools::send;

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
    run(&["session.timeout.ms=6000", "heartbeat.interval.ms=500"])
}

/// The settings are those of the application's group protocol.
fn run(settings: &[&str]) -> Result<()> {
    let mut cluster = nodes::started()?;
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
    shop.close(&mut cluster)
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

/// With an empty state directory.
fn start_application(cluster: &Cluster, name: &str, settings: &[&str]) -> Result<Program> {
    let mut command = frugal(programs::java("Spending")?);
    // RocksDB unpacks its library there, and a killed JVM leaves it behind.
    command.env("ROCKSDB_SHAREDLIB_DIR", cluster.directory());
    command.arg(cluster.bootstrap()).args(settings);
    command.args(["commit.interval.ms=300", "repartition.purge.interval.ms=1000"]);
    command.arg(format!("state.dir={}", cluster.directory().join(name).display()));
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
