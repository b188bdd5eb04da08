//! Writing one metric in one call. The library escapes the labels.

use std::cmp::Reverse;
use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::metrics::Histogram;
use crate::types::limits::MAX_SERIES_PER_METRIC;

const NO_LABELS: [(&str, &str); 0] = [];

pub trait Value {
    fn number(self) -> f64;
}

macro_rules! values {
    ($($kind:ty),*) => {$(
        impl Value for $kind {
            fn number(self) -> f64 {
                self as f64
            }
        }
    )*};
}
values!(u64, usize, i32, f64);

impl Value for bool {
    fn number(self) -> f64 {
        self.into()
    }
}

pub struct Sheet<'a> {
    encoder: DescriptorEncoder<'a>,
    is_cut_short: bool,
}

impl<'a> Sheet<'a> {
    pub fn new(encoder: DescriptorEncoder<'a>) -> Self {
        Self { encoder, is_cut_short: false }
    }

    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    /// As many as may have series of their own, the heaviest first.
    pub fn heaviest<T, Weight: Ord>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        weight: impl Fn(&T) -> Weight,
    ) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        items.sort_by_key(|item| Reverse(weight(item)));
        self.is_cut_short |= items.len() > MAX_SERIES_PER_METRIC;
        items.truncate(MAX_SERIES_PER_METRIC);
        items
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl Value) -> fmt::Result {
        self.gauges(name, help, [(NO_LABELS, value)])
    }

    pub fn gauges(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, impl Value)>,
    ) -> fmt::Result {
        let mut metric = self.encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        series.into_iter().try_for_each(|(labels, value)| {
            metric.encode_family(&labels)?.encode_gauge(&value.number())
        })
    }

    /// The name gets `_total`.
    pub fn counter(&mut self, name: &str, help: &str, value: impl Value) -> fmt::Result {
        self.counters(name, help, [(NO_LABELS, value)])
    }

    pub fn counters(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, impl Value)>,
    ) -> fmt::Result {
        let mut metric = self.encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
        series.into_iter().try_for_each(|(labels, value)| {
            metric
                .encode_family(&labels)?
                .encode_counter::<NoLabelSet, _, f64>(&value.number(), None)
        })
    }

    pub fn histograms<'h>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (impl EncodeLabelSet, &'h Histogram)>,
    ) -> fmt::Result {
        let mut metric = self.encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;
        series.into_iter().try_for_each(|(labels, it)| {
            let mut family = metric.encode_family(&labels)?;
            family.encode_histogram::<NoLabelSet>(it.sum_seconds(), it.count(), &it.buckets(), None)
        })
    }
}
