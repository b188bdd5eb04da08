//! Debian's Prometheus scrapes a cluster, and runs the rules and the dashboard's queries.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use harness::classic::ClassicMember;
use harness::{Process, Tools, output_of, wait_for};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::endpoint::is_told_readings;
use super::http::Endpoint;
use super::scene::{NODES, Scene};
use super::{batch_at, now_ms, prometheus_program};

const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/monitoring");
const ALERTS: &str = include_str!("../../../monitoring/alerts.yml");

struct Prometheus {
    endpoint: Endpoint,
    _process: Process,
}

impl Prometheus {
    /// In the scene's network, where its port is free.
    fn start(scene: &Scene) -> Result<Self> {
        let endpoint = Endpoint((scene.cluster.layout().host(254), 9090).into());
        let targets = NODES.map(|node| scene.endpoint(node).0.to_string());
        let config = json!({
            "global": { "scrape_interval": "2s", "evaluation_interval": "1s" },
            "rule_files": [format!("{MONITORING}/alerts.yml")],
            "scrape_configs": [{ "job_name": "bank", "static_configs": [{ "targets": targets }] }],
        });
        let directory = scene.cluster.directory();
        fs::write(directory.join("prometheus.yml"), config.to_string())?;
        let mut command = prometheus_program("prometheus");
        command.arg("--config.file").arg(directory.join("prometheus.yml"));
        command.arg("--storage.tsdb.path").arg(directory.join("prometheus"));
        command.arg(format!("--web.listen-address={}", endpoint.0));
        let mut process = Process::spawn(&[], &command)?;
        let is_ready = || endpoint.get("/-/ready").is_ok_and(|reply| reply.status == 200);
        process.wait_until("Prometheus", |_| is_ready().then_some(()))?;
        Ok(Self { endpoint, _process: process })
    }

    /// Waits until the query has a result. Returns each sample's labels and value.
    fn ask(&self, query: &str) -> Result<Vec<(Value, f64)>> {
        let path = format!("/api/v1/query?query={}", utf8_percent_encode(query, NON_ALPHANUMERIC));
        wait_for(query, || {
            let reply = self.endpoint.get(&path)?;
            ensure!(reply.status == 200, "{query}: {}", reply.body);
            let reply: Value = serde_json::from_str(&reply.body)?;
            let samples = reply["data"]["result"].as_array().context("no vector")?.iter();
            let value = |sample: &Value| sample["value"][1].as_str().unwrap().parse().unwrap();
            let samples: Vec<_> = samples.map(|it| (it["metric"].clone(), value(it))).collect();
            Ok(Some(samples).filter(|samples| !samples.is_empty()))
        })
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
}

#[test]
fn promtool_passes_every_rule_and_its_test() -> Result<()> {
    for words in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]] {
        output_of(prometheus_program("promtool").args(words).current_dir(MONITORING))?;
    }
    let tests = fs::read_to_string(format!("{MONITORING}/alerts.test.yml"))?;
    for alert in ALERTS.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(words(&tests).any(|word| word == alert), "{alert} has no test");
    }
    Ok(())
}

#[test]
fn prometheus_has_the_lag_of_kafkas_tool_and_data_for_every_query() -> Result<()> {
    let mut scene = Scene::start()?;
    let prometheus = Prometheus::start(&scene)?;
    assert!(!is_told_readings(&mut scene.cluster.any_client()?)?, "on a listener for clients");
    let began_ms = now_ms();
    for (partition, node) in (0..).zip(NODES) {
        let mut client = scene.cluster.client(node)?;
        for (topic, minutes) in [("orders", 60), ("orders", 30), ("payments", 0)] {
            let batch = batch_at(began_ms - minutes * 60_000, 10 * node as usize);
            client.produce(topic, partition, &batch)?;
        }
        assert!(client.produce("orders", 9, &batch_at(began_ms, 1)).is_err());
    }
    for (group, offsets) in [("billing", [3, 25, 60]), ("audit", [10, 0, 29]), ("fraud", [9, 9, 9])]
    {
        scene.commit(&ClassicMember::of(group), "orders", offsets)?;
    }
    scene.commit(&ClassicMember::of("fraud"), "payments", [10, 4, 5])?;

    let describe = "kafka-consumer-groups --describe --all-groups";
    let printed = Tools::start()?.run(scene.cluster.bootstrap(), describe)?;
    let rows = printed.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let by_tool: BTreeMap<_, f64> =
        rows.filter_map(|row| Some((row.get(..3)?.join(" "), row.get(5)?.parse().ok()?))).collect();
    assert_eq!(by_tool.len(), 12, "{printed}");
    prometheus.ask("count(hotspool_group_partition_lag_records) == 12")?;
    let by_partition = |metric: &str| {
        let key = |labels: &Value| ["group", "topic", "partition"].map(|it| labels[it].to_string());
        let samples = prometheus.ask(metric)?.into_iter();
        let samples =
            samples.map(|(labels, value)| (key(&labels).join(" ").replace('"', ""), value));
        anyhow::Ok(BTreeMap::from_iter(samples))
    };
    assert_eq!(by_partition("hotspool_group_partition_lag_records")?, by_tool);
    prometheus
        .ask(&format!("sum(hotspool_group_lag_records) == {}", by_tool.values().sum::<f64>()))?;
    let ages = by_partition("hotspool_group_partition_lag_seconds")?;
    let passed = (now_ms() - began_ms) as f64 / 1e3;
    for (partition, age) in [(0, 3600.0), (1, 1800.0), (2, 0.0)] {
        let seen = ages[&format!("billing orders {partition}")];
        assert!((age..=age + passed).contains(&seen), "partition {partition}: {seen}");
    }
    prometheus.ask("sum(hotspool_controller_active) == 1")?;
    prometheus.ask("sum(hotspool_replicated_bytes_total) > 0")?;

    let dashboard: Value =
        serde_json::from_slice(&fs::read(format!("{MONITORING}/dashboard.json"))?)?;
    let panels = dashboard["panels"].as_array().context("no panels")?;
    for panel in panels.iter().filter(|panel| panel["type"] != "row") {
        for target in panel["targets"].as_array().context("no queries")? {
            let query = target["expr"].as_str().context("no query")?.replace("$job", "bank");
            prometheus.ask(&query.replace("$instance", ".*").replace("$__rate_interval", "1m"))?;
        }
    }
    // Held-back topics have series only while there are any, as in the test of transactions.
    let is_metric = |word: &&str| word.starts_with("hotspool_") || word.starts_with("process_");
    for metric in words(ALERTS).filter(is_metric).filter(|it| !it.contains("held_back")) {
        prometheus.ask(metric)?;
    }
    let manual = include_str!("../../../docs/monitoring.md");
    let scrape = scene.endpoint(1).get("/metrics")?.body;
    for metric in scrape.lines().filter_map(|it| it.strip_prefix("# TYPE ")?.split(' ').next()) {
        let name = metric.trim_start_matches("hotspool_");
        assert!(manual.contains(&format!("`{name}`")), "the manual lacks {name}");
    }

    scene.cluster.stop(&[3])?;
    prometheus.ask("max(hotspool_cluster_offline_partitions) == 1")?;
    prometheus.ask("sum(hotspool_under_minimum_partitions) == 3")?;
    prometheus.ask("sum(hotspool_under_replicated_partitions) == 6")?;
    prometheus.ask("sum(hotspool_offsets_of_unknown_lag) == 3")?;
    for alert in ["Down", "OfflinePartitions", "UnderMinimumPartitions"] {
        prometheus.ask(&format!(r#"ALERTS{{alertname="Hotspool{alert}"}}"#))?;
    }
    Ok(())
}
