//! Each fuzz target on seeded changes to its samples. `tests/fuzz/run` does the guided fuzzing.

mod targets;

use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;

const INPUTS: u64 = 1500;
/// Where lengths, counts and varints go wrong.
const EDGES: [u8; 8] = [0, 1, 2, 3, 0x7f, 0x80, 0xfe, 0xff];

fn change(input: &mut Vec<u8>, random: &mut Rng) {
    let place = random.usize(..input.len());
    let byte = if random.bool() { EDGES[random.usize(..EDGES.len())] } else { random.u8(..) };
    match random.u8(..10) {
        0 => input.truncate(place + 1),
        1 => input.insert(place, byte),
        2 => input[place..].iter_mut().take(8).for_each(|it| *it = byte),
        3..6 => input[place] ^= 1 << random.u8(..8),
        _ => input[place] = byte,
    }
}

#[test]
fn every_target_holds_for_changed_samples() {
    // A broker's task may panic on a thread that this test never joins.
    static PANICKED: AtomicBool = AtomicBool::new(false);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICKED.store(true, Ordering::SeqCst);
        report(panic);
    }));
    for target in targets::TARGETS {
        let samples = (target.samples)();
        samples.iter().for_each(|sample| (target.check)(sample));
        for seed in 0..INPUTS {
            let mut random = Rng::with_seed(seed);
            let mut input = samples[random.usize(..samples.len())].clone();
            (0..random.u8(1..4)).for_each(|_| change(&mut input, &mut random));
            drop(std::panic::catch_unwind(|| (target.check)(&input)));
            assert!(!PANICKED.load(Ordering::SeqCst), "{} fails on {input:?}", target.name);
        }
    }
}
