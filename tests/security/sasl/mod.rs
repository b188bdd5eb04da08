//! Logging in by SASL.

mod bearer;
mod clients;
mod command_line;
mod exchanges;
mod nodes;
mod parsers;
mod relay;
mod settings;
mod strangers;

use harness::{Hotspool, HotspoolBuilder, ScratchDirectory, wait_for};

const BINARY: &str = env!("CARGO_BIN_EXE_hotspool");

/// Every secret of these tests has this in it, and no log may.
const SECRET: &str = "hush";
const PASSWORD: &str = "right-hush";

fn builder<N: AsRef<str>, V: ToString>(
    data: &ScratchDirectory,
    settings: impl IntoIterator<Item = (N, V)>,
) -> HotspoolBuilder {
    let builder = Hotspool::builder(BINARY, data.path()).set("hotspool.shards", 1);
    settings.into_iter().fold(builder, |builder, (name, value)| builder.set(name.as_ref(), value))
}

/// A broker whose one listener, `SASL_PLAINTEXT`, offers these mechanisms.
fn offering<N: AsRef<str>, V: ToString>(
    mechanisms: &str,
    data: &ScratchDirectory,
    settings: impl IntoIterator<Item = (N, V)>,
) -> HotspoolBuilder {
    builder(data, settings)
        .set("listeners", "SASL_PLAINTEXT://127.0.0.1:0")
        .set("sasl.enabled.mechanisms", mechanisms)
        .set("connection.failed.authentication.delay.ms", 0)
}

/// The value of `hotspool.initial.scram.credentials`.
fn first_credentials(user: &str) -> String {
    [256, 512].map(|bits| format!("SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]")).join(",")
}

fn await_log(broker: &Hotspool, text: &str) {
    wait_for(text, || Ok(broker.stderr().contains(text).then_some(()))).unwrap();
}

/// A JSON Web Token begins with `eyJ`.
fn assert_keeps_secrets(log: &str) {
    assert!(!log.contains(SECRET) && !log.contains(".eyJ"), "{log}");
}
