//! Real clients, with and without certificates of their own.

use std::fs;

use anyhow::Result;
use harness::{RoundTrip, Tools};

use super::{Site, text};

#[test]
fn every_client_produces_and_consumes() -> Result<()> {
    let site = Site::new()?;
    let broker = site
        .broker(&["OPEN", "MUTUAL"])
        .set("listener.name.mutual.ssl.client.auth", "required")
        .set("group.initial.rebalance.delay.ms", 0)
        .set("offsets.topic.num.partitions", 1)
        .start()?;
    let alice = site.authority.issue("/CN=alice")?;
    let mut tools = Tools::start()?;
    let properties = site.directory.path().join("client.properties");
    let mut java = |address, identity, protocol: &str, command: &str| {
        let settings = site.authority.settings(identity).into_iter();
        let settings: String = settings.map(|(name, value)| format!("{name}={value}\n")).collect();
        let versions = format!("security.protocol=SSL\nssl.enabled.protocols={protocol}\n");
        fs::write(&properties, settings + &versions)?;
        tools.run(address, &format!("{command} --command-config {}", text(&properties)))
    };

    for (listener, identity, protocol) in
        [("OPEN", None, "TLSv1.2"), ("MUTUAL", Some(&alice), "TLSv1.3")]
    {
        let address = broker.address_of(listener)?;
        let topic = |library: &str| {
            let topic = format!("{library}-{listener}");
            broker.client()?.create_topic(&topic, 1, &[]).map(|()| topic)
        };
        for library in RoundTrip::ALL {
            let settings = site.authority.librdkafka_settings(identity);
            library.run(address, &topic(&format!("{library:?}"))?, &settings)?;
        }

        let topic = topic("Java")?;
        let load = "--num-records 20 --record-size 100000 --throughput -1";
        let sent = java(
            address,
            identity,
            protocol,
            &format!("kafka-producer-perf-test --topic {topic} {load}"),
        )?;
        assert!(sent.contains("20 records sent"), "{sent}");
        let reading = format!(
            "kafka-console-consumer --topic {topic} --partition 0 --offset 0 --max-messages 20"
        );
        let read = java(address, identity, protocol, &reading)?;
        assert_eq!(read.lines().filter(|line| line.len() == 100_000).count(), 20, "{read:.2000}");
    }

    let refused = java(broker.address_of("MUTUAL")?, None, "TLSv1.3", "kafka-get-offsets")?;
    assert!(refused.contains("SslAuthenticationException"), "{refused}");
    Ok(())
}
