//! Hands the target that `HOTSPOOL_FUZZ_TARGET` names to libFuzzer. `tests/fuzz/run` builds it.

#![no_main]

mod targets;

use std::sync::LazyLock;

use targets::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("HOTSPOOL_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(0)
    })
});

fn write_samples() {
    for (number, sample) in (TARGET.samples)().iter().enumerate() {
        std::fs::write(format!("corpus/sample-{number}"), sample).expect("the script made it");
    }
}

libfuzzer_sys::fuzz_target!(init: write_samples(), |input: &[u8]| (TARGET.check)(input));
