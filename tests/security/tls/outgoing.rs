//! What a node asks of the certificate of a controller that it calls.

use anyhow::Result;
use harness::tls::{Authority, ECDSA};
use harness::{Hotspool, wait_for};

use super::{BINARY, Site, text};

#[test]
fn a_broker_checks_the_controller_and_the_controller_the_broker() -> Result<()> {
    let site = Site::new()?;
    let node = |id: i32, role, identity| {
        Hotspool::builder(BINARY, site.directory.path().join(id.to_string()))
            .set_all(site.authority.settings(identity))
            .set("hotspool.shards", 1)
            .set("node.id", id)
            .set("process.roles", role)
            .set("controller.listener.names", "CONTROLLER")
            .set("listener.security.protocol.map", "CONTROLLER:SSL,PLAINTEXT:PLAINTEXT")
    };
    // As Kafka's older guides have it made: version 1, with the host as its common name.
    let named = site.authority.0.issue_with("/O=Bank/CN=localhost", ECDSA, &[])?;
    let controller = node(1, "controller", Some(&named))
        .set("listeners", "CONTROLLER://localhost:0")
        .set("ssl.client.auth", "required")
        .start()?;
    let broker = |id, host: &str, identity| {
        let address = format!("{host}:{}", controller.address().port());
        node(id, "broker", identity).set("controller.quorum.bootstrap.servers", address)
    };
    let own = Some(&site.identity);

    broker(2, "localhost", own).start()?;
    broker(3, "127.0.0.1", own).set("ssl.endpoint.identification.algorithm", "").start()?;
    let other = Authority::new("other")?;
    for (builder, reason) in [
        (broker(4, "127.0.0.1", own), "not valid for name \"127.0.0.1\""),
        (
            broker(5, "localhost", own)
                .set("ssl.truststore.location", text(other.certificate()))
                .set("ssl.endpoint.identification.algorithm", ""),
            "UnknownIssuer",
        ),
        (broker(6, "localhost", None), "CertificateRequired"),
    ] {
        let refused = builder.launch(controller.address())?;
        wait_for(reason, || Ok(refused.stderr().contains(reason).then_some(())))?;
    }
    Ok(())
}
