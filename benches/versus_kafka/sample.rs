//! The figures of one run, and their medians over several.

use crate::load::Tally;
use crate::meter::Cost;

#[derive(Clone, Copy)]
pub struct Sample {
    pub load_seconds: f64,
    pub records_per_cpu_second: f64,
    pub megabytes_per_cpu_second: f64,
    pub records_per_second: f64,
    /// p50, p99 and p99.9, or NaN where the client reports none.
    pub latency_ms: [f64; 3],
    pub resident_megabytes: f64,
    /// `None` where nothing is produced.
    pub disk_bytes_per_byte: Option<f64>,
    /// Shares of one core, over the window.
    pub broker_cores: f64,
    pub broker_process_cores: f64,
    pub generator_cores: f64,
}

/// What a run achieved, as its clients saw it.
pub struct Work {
    pub records: u64,
    pub bytes: u64,
    pub produced_bytes: u64,
    pub seconds: f64,
    pub latency_ms: [f64; 3],
}

impl From<&Tally> for Work {
    /// Where there are consumers, what counts is what they received.
    fn from(tally: &Tally) -> Self {
        let (records, bytes) = match tally.delivered_records {
            0 => (tally.acknowledged_records, tally.produced_bytes),
            _ => (tally.delivered_records, tally.delivered_bytes),
        };
        let quantile_ms = |quantile| tally.latency_ns.value_at_quantile(quantile) as f64 / 1e6;
        Self {
            records,
            bytes,
            produced_bytes: tally.produced_bytes,
            seconds: tally.elapsed.as_secs_f64(),
            latency_ms: [0.5, 0.99, 0.999].map(quantile_ms),
        }
    }
}

impl Sample {
    pub fn new(work: Work, cost: &Cost) -> Self {
        Self {
            load_seconds: work.seconds,
            records_per_cpu_second: work.records as f64 / cost.broker_seconds,
            megabytes_per_cpu_second: work.bytes as f64 / 1e6 / cost.broker_seconds,
            records_per_second: work.records as f64 / work.seconds,
            latency_ms: work.latency_ms,
            resident_megabytes: cost.resident_bytes as f64 / 1e6,
            disk_bytes_per_byte: (work.produced_bytes > 0)
                .then(|| cost.disk_written_bytes as f64 / work.produced_bytes as f64),
            broker_cores: cost.broker_seconds / cost.window_seconds,
            broker_process_cores: cost.broker_process_seconds / cost.window_seconds,
            generator_cores: cost.generator_seconds / cost.window_seconds,
        }
    }

    /// The median of each figure by itself.
    pub fn median(runs: &[Self]) -> Self {
        let of = |figure: &dyn Fn(&Self) -> f64| median(runs.iter().map(figure).collect());
        let disk: Option<Vec<f64>> = runs.iter().map(|run| run.disk_bytes_per_byte).collect();
        Self {
            load_seconds: of(&|run| run.load_seconds),
            records_per_cpu_second: of(&|run| run.records_per_cpu_second),
            megabytes_per_cpu_second: of(&|run| run.megabytes_per_cpu_second),
            records_per_second: of(&|run| run.records_per_second),
            latency_ms: std::array::from_fn(|index| of(&|run| run.latency_ms[index])),
            resident_megabytes: of(&|run| run.resident_megabytes),
            disk_bytes_per_byte: disk.map(median),
            broker_cores: of(&|run| run.broker_cores),
            broker_process_cores: of(&|run| run.broker_process_cores),
            generator_cores: of(&|run| run.generator_cores),
        }
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
