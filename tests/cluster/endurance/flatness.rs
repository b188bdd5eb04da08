//! When a series of samples counts as flat.

/// The first quarter of a series is for warming up. The last may exceed the second by so much.
#[derive(Clone, Copy)]
pub struct Rule {
    pub unit: &'static str,
    /// A quarter's samples are sorted, and the mean of this part of them stands for it.
    part: [f64; 2],
    share: f64,
    slack: f64,
}

pub const MIDDLE_HALF: [f64; 2] = [0.25, 0.75];

pub const MEMORY: Rule = Rule { unit: "MiB", part: MIDDLE_HALF, share: 0.05, slack: 2.0 };
pub const DESCRIPTORS: Rule = Rule { unit: "open", part: MIDDLE_HALF, share: 0.0, slack: 12.0 };
pub const DISK: Rule = Rule { unit: "MiB", part: MIDDLE_HALF, share: 0.05, slack: 4.0 };
/// Other work on the machine only ever adds to a latency, so the quick samples tell the most.
pub const LATENCY: Rule = Rule { unit: "ms", part: [0.0, 0.25], share: 0.5, slack: 1.0 };

pub struct Verdict {
    pub early: f64,
    pub late: f64,
    pub limit: f64,
}

impl Verdict {
    pub fn is_flat(&self) -> bool {
        self.late <= self.limit
    }
}

impl Rule {
    /// `None` if there are too few samples.
    pub fn judge(self, samples: &[f64]) -> Option<Verdict> {
        let quarter = samples.len() / 4;
        let early = typical(&samples[quarter..2 * quarter], self.part)?;
        let late = typical(&samples[samples.len() - quarter..], self.part)?;
        Some(Verdict { early, late, limit: early * (1.0 + self.share) + self.slack })
    }
}

/// Steadier than a median, which jumps between the teeth of a saw.
pub fn typical(samples: &[f64], [from, to]: [f64; 2]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len() as f64;
    let part = &sorted[(count * from) as usize..(count * to).ceil() as usize];
    (!part.is_empty()).then(|| part.iter().sum::<f64>() / part.len() as f64)
}

#[test]
fn a_leak_is_not_flat_and_warming_up_or_noise_is() {
    let hour_is_flat = |rule: Rule, sample: fn(f64) -> f64| {
        rule.judge(&Vec::from_iter((0..180).map(f64::from).map(sample))).unwrap().is_flat()
    };
    assert!(hour_is_flat(MEMORY, |round| round.min(40.0) + 60.0 + round % 7.0));
    assert!(!hour_is_flat(MEMORY, |round| 100.0 + round * 0.1 + round % 7.0));
    assert!(!hour_is_flat(DESCRIPTORS, |round| 80.0 + (round / 5.0).floor()));
    assert!(hour_is_flat(DISK, |round| 80.0 + round % 4.0 * 10.0));
    assert!(!hour_is_flat(DISK, |round| 80.0 + round % 4.0 * 10.0 + round * 0.2));
    assert!(hour_is_flat(LATENCY, |round| if round > 150.0 { 40.0 } else { 2.0 }));
    assert!(!hour_is_flat(LATENCY, |round| 2.0 + round * 0.1));
    assert!(MEMORY.judge(&[1.0; 3]).is_none());
}
