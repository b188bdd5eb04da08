//! Kafka Connect, distributed and with exactly-once sources, carries an outbox table into a topic
//! with Debezium.

use std::process::Command;

use anyhow::{Result, ensure};
use harness::bank::nodes::{self, Duty};
use harness::bank::program::{Program, frugal};
use harness::{Cluster, Process, kafka_tool, output_of, tools_directory};

use crate::postgres::Postgres;

/// Debezium's outbox router names it after the rows' `aggregatetype`.
const TOPIC: &str = "outbox.event.order";
/// On the loopback of the test's own network namespace.
const WORKER: &str = "http://127.0.0.1:8083";
/// Connect makes it of the group, the connector and the task.
const TRANSACTIONAL_ID: &str = "connect-outbox-0";

const TABLE: &str = "CREATE TABLE outbox (
    id serial PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload text)";
const TEN_ROWS: &str = "INSERT INTO outbox (aggregatetype, aggregateid, type, payload)
    SELECT 'order', n, 'placed', gen_random_uuid() FROM generate_series(1, 10) AS n";
const CONNECTOR: &str = r#"{
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "exactly.once.support": "required",
    "database.hostname": "127.0.0.1",
    "database.user": "postgres",
    "database.dbname": "postgres",
    "plugin.name": "pgoutput",
    "topic.prefix": "shop",
    "table.include.list": "public.outbox",
    "poll.interval.ms": "100",
    "transforms": "outbox",
    "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter"
}"#;

#[test]
fn debezium_carries_each_row_of_an_outbox_once_through_broker_kills() -> Result<()> {
    let mut cluster = crate::started()?;
    nodes::create_topics(&mut cluster, &[TOPIC])?;
    let worker = start_worker(&cluster)?;
    let database = Postgres::start(&cluster)?;
    // These rows come by the connector's snapshot, and later ones by logical replication.
    database.run(&format!("{TABLE}; {TEN_ROWS}"))?;
    let mut outbox = Outbox { auditor: Program::auditor(&cluster, &[TOPIC])?, worker, database };
    let outcome = carry(&mut cluster, &mut outbox);
    eprintln!("Connect logged:\n{}{}", outbox.worker.stdout(), outbox.worker.stderr());
    outcome
}

fn carry(cluster: &mut Cluster, outbox: &mut Outbox) -> Result<()> {
    outbox.worker.wait_until("Connect to be ready", |_| request("health", &[]).ok())?;
    request("connectors/outbox/config", &["--request", "PUT", "--json", CONNECTOR])?;
    outbox.await_rows(cluster, 10, Inserts::Stopped)?;
    outbox.await_progress(cluster)?;
    let duties =
        [Duty::TransactionCoordinator(TRANSACTIONAL_ID), Duty::GroupCoordinator("connect")];
    for duty in duties {
        let node = duty.node(cluster)?;
        outbox.database.run(TEN_ROWS)?;
        cluster.kill(&[node])?;
        outbox.await_progress(cluster)?;
        cluster.start(&[node])?;
        cluster.await_in_sync(TOPIC)?;
    }
    cluster.wait_for("its transactions", |cluster| nodes::describe(cluster, TRANSACTIONAL_ID))?;

    let rows = outbox.rows()?;
    outbox.await_rows(cluster, rows.len(), Inserts::Stopped)?;
    nodes::await_stable(cluster, TOPIC)?;
    outbox.auditor.finish()?;
    let mut carried: Vec<_> = outbox.auditor.values_read().collect();
    carried.sort();
    assert_eq!(carried, rows);
    Ok(())
}

#[derive(PartialEq)]
enum Inserts {
    Going,
    Stopped,
}

struct Outbox {
    auditor: Program,
    worker: Process,
    database: Postgres,
}

impl Outbox {
    /// The payloads, sorted.
    fn rows(&self) -> Result<Vec<String>> {
        let payloads = self.database.run("SELECT payload FROM outbox ORDER BY payload")?;
        Ok(payloads.lines().map(Into::into).collect())
    }

    /// Inserts rows until the topic has more than the table has now.
    fn await_progress(&mut self, cluster: &mut Cluster) -> Result<()> {
        let wanted = self.rows()?.len() + 100;
        self.await_rows(cluster, wanted, Inserts::Going)
    }

    fn await_rows(&mut self, cluster: &mut Cluster, wanted: usize, inserts: Inserts) -> Result<()> {
        cluster.wait_for(&format!("{wanted} rows in the topic"), |_| {
            // The pause in the statement paces this loop.
            let rows = if inserts == Inserts::Going { TEN_ROWS } else { "" };
            self.database.run(&format!("{rows}; SELECT pg_sleep(0.1)"))?;
            let status = request("connectors?expand=status", &[])?;
            ensure!(!status.contains("FAILED"), "{status}");
            Ok((self.auditor.catch_up()?.values_read().count() >= wanted).then_some(()))
        })
    }
}

fn start_worker(cluster: &Cluster) -> Result<Process> {
    let settings = format!(
        "bootstrap.servers={}
        group.id=connect
        exactly.once.source.support=enabled
        listeners={WORKER}
        plugin.path={}
        plugin.discovery=service_load
        key.converter=org.apache.kafka.connect.storage.StringConverter
        value.converter=org.apache.kafka.connect.storage.StringConverter
        config.storage.topic=connect-configs
        status.storage.topic=connect-statuses
        offset.storage.topic=connect-offsets
        offset.storage.partitions=3",
        cluster.bootstrap(),
        tools_directory().join("connect-plugins").display(),
    );
    let file = cluster.directory().join("connect-distributed.properties");
    std::fs::write(&file, settings)?;
    Process::spawn(&[], frugal(kafka_tool("connect-distributed")?).arg(file))
}

fn request(path: &str, arguments: &[&str]) -> Result<String> {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--show-error", "--fail-with-body", "--noproxy", "*"]);
    output_of(curl.args(arguments).arg(format!("{WORKER}/{path}")))
}
