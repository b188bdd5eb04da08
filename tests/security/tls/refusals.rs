//! Settings and stores that stop the start.

use std::fs;

use anyhow::Result;
use harness::tls::{LOOPBACK, PASSWORD};

use super::{Site, export, text};

#[test]
fn a_start_is_refused_with_the_reason() -> Result<()> {
    let site = Site::new()?;
    let own = &site.identity;
    export(own)?;
    own.openssl(&format!("pkcs8 -topk8 -in key.pem -out encrypted.pem -passout pass:{PASSWORD}"))?;
    let read = |name| fs::read_to_string(own.path(name));
    let other_key = fs::read_to_string(site.authority.0.key())?;
    fs::write(own.path("mismatch.pem"), other_key.clone() + &read("chain.pem")?)?;
    fs::write(own.path("locked.pem"), read("encrypted.pem")? + &read("chain.pem")?)?;
    fs::write(own.path("half.pem"), &read("store.pem")?[..400])?;
    fs::write(
        own.path("half.jks"),
        [&[0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2][..], &[0xff; 40]].concat(),
    )?;
    let weak = site.authority.0.issue_with("/CN=weak", "rsa:1024", &[LOOPBACK])?;
    let keys = |name| ("ssl.keystore.location", text(own.path(name)));
    let set = |name, value: &str| (name, value.to_owned());
    let wrong = |name| set(name, "wrong-secret");

    for (settings, reason) in [
        (vec![set("ssl.keystore.location", "")], "set ssl.keystore.location"),
        (vec![keys("missing")], "No such file"),
        (vec![keys("extensions")], "not in the JKS, PKCS12 or PEM format"),
        (vec![keys("chain.pem")], "holds no private key"),
        (vec![keys("half.pem")], "cut short"),
        (vec![keys("mismatch.pem")], "does not belong"),
        (vec![keys("locked.pem")], "set ssl.key.password"),
        (vec![keys("locked.pem"), wrong("ssl.key.password")], "does not open its key"),
        (vec![keys("store.p12"), wrong("ssl.keystore.password")], "password is wrong"),
        (vec![keys("half.jks"), wrong("ssl.keystore.password")], "password is wrong"),
        (vec![("ssl.keystore.location", text(weak.pem_store()))], "2048 bits"),
        (vec![set("ssl.keystore.key", &other_key)], "must be set together"),
        (vec![("ssl.truststore.location", text(own.key()))], "holds no certificate"),
        (vec![set("ssl.keystore.type", "PKCS11")], "ssl.keystore.type"),
        (vec![set("ssl.trustmanager.algorithm", "Spiffe")], "ssl.trustmanager.algorithm"),
        (vec![set("ssl.provider", "BCJSSE")], "ssl.provider"),
        (vec![set("listener.name.ssl.ssl.engine.factory.class", "a.B")], "Java classes"),
        (vec![set("listener.name.ssl.ssl.client.auth", "true")], "ssl.client.auth"),
        (vec![set("ssl.enabled.protocols", "TLSv1.1")], "neither TLSv1.2 nor TLSv1.3"),
        (vec![set("ssl.cipher.suites", "TLS_RSA_WITH_AES_128_CBC_SHA")], "TLS_AES_128_GCM_SHA256"),
        (vec![set("ssl.principal.mapping.rules", "DEFAULT,RULE:^CN=(.*)$/$1")], "rule 2"),
        (vec![set("ssl.principal.mapping.rules", "RULE:(?=a)(.*)/$1/")], "look-around"),
        (vec![set("security.inter.broker.protocol", "SASL_SSL")], "no listener for clients"),
    ] {
        let builder = site.broker(&["SSL"]).set("ssl.client.auth", "required");
        let refusal = builder.set_all(settings).refusal()?;
        assert!(refusal.contains(reason), "{reason:?} is not in: {refusal}");
        let key_line = other_key.lines().nth(1).expect("a key has lines");
        assert!(!refusal.contains("wrong-secret") && !refusal.contains(key_line), "{refusal}");
    }
    for (property, settings) in [
        ("com.sun.net.ssl.checkRevocation", site.authority.settings(Some(own))),
        ("javax.net.ssl.trustStore", Default::default()),
    ] {
        let builder = site.bare_broker(&["SSL"]).set_all(settings);
        let refusal = (builder.set("ssl.keystore.location", text(own.pem_store())))
            .set("ssl.client.auth", "required")
            .environment("KAFKA_OPTS", format!("-Xmx1g -D{property}=true"))
            .refusal()?;
        assert!(refusal.contains(&format!("KAFKA_OPTS sets {property}")), "{refusal}");
    }
    Ok(())
}
