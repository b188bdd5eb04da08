//! A stranger who keeps sending, but never finishes, is closed at the deadline.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::Result;
use harness::tls::Authority;
use harness::{Hotspool, ScratchDirectory, sasl, wait_for};
use hotspool::types::limits::{LOGIN_TIMEOUT_MS, TLS_HANDSHAKE_TIMEOUT_MS};

/// Each announces more bytes than are ever sent.
const START_OF_TLS_HANDSHAKE: &[u8] = &[22, 3, 1, 1, 0];
const START_OF_REQUEST: &[u8] = &[0, 0, 1, 0, 0, 17, 0, 1];

const PAUSE: Duration = Duration::from_secs(1);

fn assert_closed_after(protocol: &str, start: &[u8], deadline_ms: u64) -> Result<()> {
    let (data, authority) = (ScratchDirectory::new()?, Authority::new("root")?);
    let identity = authority.issue("/CN=broker")?;
    let broker = Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data.path())
        .set("hotspool.shards", 1)
        .set("listeners", format!("PLAINTEXT://127.0.0.1:0,{protocol}://127.0.0.1:0"))
        .set_all(authority.settings(Some(&identity)))
        .set_all(sasl::listener_settings("sasl_plaintext", &[("user", "secret")]))
        .start()?;
    let (began, deadline) = (Instant::now(), Duration::from_millis(deadline_ms));
    let mut stranger = TcpStream::connect(broker.address_of(protocol)?)?;
    stranger.write_all(start)?;
    while stranger.write_all(&[0]).is_ok() {
        assert!(began.elapsed() < 4 * deadline, "the connection is still open");
        std::thread::sleep(PAUSE);
    }
    assert!(began.elapsed() >= deadline, "{}", broker.stderr());
    wait_for("the reason", || Ok(broker.stderr().contains("it took too long").then_some(())))
}

#[test]
fn of_a_tls_handshake() -> Result<()> {
    assert_closed_after("SSL", START_OF_TLS_HANDSHAKE, TLS_HANDSHAKE_TIMEOUT_MS)
}

#[test]
fn of_a_login() -> Result<()> {
    assert_closed_after("SASL_PLAINTEXT", START_OF_REQUEST, LOGIN_TIMEOUT_MS)
}
