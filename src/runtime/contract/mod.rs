//! What the broker relies on, checked against both runtimes so that the simulator stays true.

// Each file is compiled once for each runtime.
#![allow(clippy::duplicate_mod)]

use bytes::Bytes;

#[path = "."]
mod on_linux {
    use std::path::PathBuf;

    use crate::runtime::linux as chosen;

    mod files;
    mod sockets;
    mod tasks;

    /// Hands the test an empty directory, beside the binary since tmpfs may refuse direct I/O.
    fn run(test: impl AsyncFnOnce(PathBuf) -> anyhow::Result<()> + Send + Copy + 'static) {
        let binary = std::env::current_exe().unwrap();
        let directory = tempfile::tempdir_in(binary.parent().unwrap()).unwrap();
        let path = directory.path().to_owned();
        chosen::task::run(async move || test(path).await).unwrap();
    }
}

#[path = "."]
mod simulated {
    use std::path::PathBuf;

    use crate::runtime::simulated as chosen;

    mod files;
    mod sockets;
    mod tasks;

    fn run(test: impl AsyncFnOnce(PathBuf) -> anyhow::Result<()> + Send + Copy + 'static) {
        for seed in 0..5 {
            let result = chosen::run(seed, async move || test("/".into()).await);
            result.unwrap_or_else(|error| panic!("seed {seed}: {error:?}"));
        }
    }
}

fn noise(length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes.into()
}
