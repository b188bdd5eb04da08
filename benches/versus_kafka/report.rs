//! Progress on standard error as figures become known, and Markdown tables at the end.

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;

use crate::broker::Product;
use crate::chart::Chart;
use crate::lifecycle::Fact;
use crate::rows::Row;
use crate::sample::Sample;
use crate::speed::Measured;

const ABSENT: &str = "-";

#[derive(Default)]
pub struct Report {
    speeds: BTreeMap<(Row, Product), Measured>,
    facts: BTreeMap<(Row, String), BTreeMap<Product, f64>>,
}

pub fn progress(product: Product, row: Row, stage: &str, sample: &Sample) {
    let [p50, p99, p999] = sample.latency_ms.map(figure);
    eprintln!(
        "{product} {row} {stage}: {} per CPU-second ({} MB), {} per second, {p50}/{p99}/{p999} ms, \
         disk {}, cores: broker {:.2} (its process {:.2}), generator {:.2}",
        count(sample.records_per_cpu_second),
        figure(sample.megabytes_per_cpu_second),
        count(sample.records_per_second),
        sample.disk_bytes_per_byte.map_or(ABSENT.into(), figure),
        sample.broker_cores,
        sample.broker_process_cores,
        sample.generator_cores,
    );
}

impl Report {
    pub fn add_speed(&mut self, product: Product, row: Row, measured: Measured) {
        progress(product, row, "MEDIAN", &measured.median);
        self.speeds.insert((row, product), measured);
    }

    pub fn add_facts(&mut self, product: Product, row: Row, facts: Vec<Fact>) {
        for (label, value) in facts {
            eprintln!("{product} {row}: {label}: {}", figure(value));
            self.facts.entry((row, label)).or_default().insert(product, value);
        }
    }

    pub fn chart(&self) -> Chart {
        let figure = |row, product| {
            self.speeds.get(&(row, product)).map(|it| it.median.records_per_cpu_second)
        };
        let ratio =
            |&row| Some((row, figure(row, Product::Hotspool)? / figure(row, Product::Kafka)?));
        let mut ratios = Vec::from_iter(Row::value_variants().iter().filter_map(ratio));
        ratios.sort_by(|one, other| other.1.total_cmp(&one.1));
        Chart(ratios)
    }

    /// Each of Hotspool's rows for which `baseline` names something measured, divided by that.
    fn ratios(&self, baseline: impl Fn(Row) -> Option<(Row, Product)>) -> Vec<Vec<String>> {
        let ours = self.speeds.iter().filter(|((_, product), _)| *product == Product::Hotspool);
        ours.filter_map(|(&(row, _), measured)| {
            let (ours, theirs) = (measured.median, self.speeds.get(&baseline(row)?)?.median);
            let ratio = |of: fn(Sample) -> f64| match of(ours) / of(theirs) {
                ratio if ratio.is_nan() => ABSENT.into(),
                ratio => format!("{}x", figure(ratio)),
            };
            Some(vec![
                format!("`{row}`"),
                ratio(|sample| sample.records_per_cpu_second),
                ratio(|sample| sample.records_per_second),
                ratio(|sample| sample.latency_ms[1]),
            ])
        })
        .collect()
    }

    fn details(&self) -> Vec<Vec<String>> {
        let line = |(&(row, product), Measured { median, flat }): (&(Row, Product), &Measured)| {
            let mut cells = vec![
                format!("`{row}`"),
                format!("{product}{}", if *flat { "" } else { " †" }),
                count(median.records_per_cpu_second),
                figure(median.megabytes_per_cpu_second),
                count(median.records_per_second),
            ];
            cells.extend(median.latency_ms.map(figure));
            cells.push(figure(median.resident_megabytes));
            cells.push(median.disk_bytes_per_byte.map_or(ABSENT.into(), figure));
            cells.extend([median.broker_cores, median.generator_cores].map(|x| format!("{x:.2}")));
            cells
        };
        self.speeds.iter().map(line).collect()
    }

    fn lifecycle(&self) -> Vec<Vec<String>> {
        let line = |((_, label), values): (&(Row, String), &BTreeMap<Product, f64>)| {
            let cell = |product| values.get(&product).copied().map_or(ABSENT.into(), figure);
            vec![label.clone(), cell(Product::Hotspool), cell(Product::Kafka)]
        };
        self.facts.iter().map(line).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const RATIOS: &str = "Records per CPU-second | Records/s | p99";
        let versus_kafka = self.ratios(|row| Some((row, Product::Kafka)));
        table(out, &format!("Hotspool ÷ Kafka | {RATIOS}"), versus_kafka)?;
        let across_shards = self.ratios(|row| Some((row.on_one_shard()?, Product::Hotspool)));
        table(out, &format!("Two shards ÷ one | {RATIOS}"), across_shards)?;
        table(
            out,
            "Row | Broker | Records per CPU-second | MB per CPU-second | Records/s | p50 ms | \
             p99 ms | p99.9 ms | Resident MB | Disk bytes per byte | Broker cores | Generator cores",
            self.details(),
        )?;
        if self.speeds.values().any(|measured| !measured.flat) {
            writeln!(out, "\n† The warm-up ended before the figure was flat.")?;
        }
        table(out, "Measure | Hotspool | Kafka", self.lifecycle())
    }
}

fn table(out: &mut fmt::Formatter, heading: &str, lines: Vec<Vec<String>>) -> fmt::Result {
    let Some(first) = lines.first() else { return Ok(()) };
    writeln!(out, "\n| {heading} |\n|---|{}", "--:|".repeat(first.len() - 1))?;
    lines.iter().try_for_each(|cells| writeln!(out, "| {} |", cells.join(" | ")))
}

fn figure(value: f64) -> String {
    let decimals = match value {
        _ if value.is_nan() => return ABSENT.into(),
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

fn count(value: f64) -> String {
    match value {
        1e6.. => format!("{} M", figure(value / 1e6)),
        _ => format!("{} k", figure(value / 1e3)),
    }
}
