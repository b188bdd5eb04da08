//! Each kind of store, as `keytool` and `openssl` make it, on a listener of its own.

use std::fs;

use anyhow::{Context, Result};
use harness::Client;
use harness::tls::{Authority, Identity, LOOPBACK, PASSWORD, RSA};

use super::{Site, export, failure, served, shows, text};

/// Beyond Latin-1, where Java's encoding of a password shows.
const JKS_KEY_PASSWORD: &str = "ключ-secret";

#[test]
fn every_kind_of_store_is_read() -> Result<()> {
    let site = Site::new()?;
    let own = site.authority.0.issue_with("/CN=broker", RSA, &[LOOPBACK])?;
    let file = |name| text(own.path(name));
    let (pass, root) = (format!("-passout pass:{PASSWORD}"), text(site.authority.certificate()));
    export(&own)?;
    own.openssl(&format!("pkcs12 -export -legacy -in store.pem -out legacy.p12 {pass}"))?;
    own.openssl(&format!("pkcs12 -export -nokeys -in {root} -out unmarked.p12 {pass}"))?;
    own.openssl(&format!("pkcs8 -topk8 -in key.pem -out aes.pem {pass}"))?;
    own.openssl(&format!("pkcs8 -topk8 -v1 PBE-SHA1-3DES -in key.pem -out des.pem {pass}"))?;
    own.openssl("rsa -traditional -in key.pem -out pkcs1.pem")?;
    own.keytool(&format!(
        "-importkeystore -srckeystore store.p12 -srcstorepass {PASSWORD} -srcalias 1 \
         -destkeystore store.jks -deststoretype JKS -deststorepass {PASSWORD} \
         -destkeypass {JKS_KEY_PASSWORD}"
    ))?;
    for (kind, name) in [("JKS", "trust.jks"), ("PKCS12", "trust.p12")] {
        own.keytool(&format!(
            "-importcert -file {root} -storetype {kind} -keystore {name} -storepass {PASSWORD}"
        ))?;
    }
    let read = |name| fs::read_to_string(own.path(name));
    let chain = read("chain.pem")?;
    fs::write(own.path("aes-store.pem"), read("aes.pem")? + &chain)?;
    let as_notepad_saves = format!("\u{feff}{chain}{}", read("pkcs1.pem")?).replace('\n', "\r\n");
    fs::write(own.path("notepad.pem"), as_notepad_saves)?;
    // What is left of a value whose lines end in a backslash.
    let inline = |text: String| text.replace('\n', " ");

    let password = || PASSWORD.to_owned();
    let keys = |name| vec![("keystore.location", file(name)), ("keystore.password", password())];
    let trust =
        |name| vec![("truststore.location", file(name)), ("truststore.password", password())];
    let pem_trust =
        || vec![("truststore.type", "PEM".into()), ("truststore.location", root.clone())];
    let listeners = [
        (
            "JKS",
            [
                keys("store.jks"),
                trust("trust.jks"),
                vec![("key.password", JKS_KEY_PASSWORD.into())],
            ]
            .concat(),
        ),
        (
            "UNCHECKED",
            [keys("store.p12"), vec![("truststore.location", file("trust.jks"))]].concat(),
        ),
        (
            "PKCS12",
            [keys("store.p12"), trust("trust.p12"), vec![("keystore.type", "pkcs12".into())]]
                .concat(),
        ),
        ("LEGACY", [keys("legacy.p12"), trust("unmarked.p12")].concat()),
        (
            "AES",
            [
                pem_trust(),
                vec![("keystore.location", file("aes-store.pem")), ("key.password", password())],
            ]
            .concat(),
        ),
        ("NOTEPAD", [pem_trust(), vec![("keystore.location", file("notepad.pem"))]].concat()),
        (
            "INLINE",
            vec![
                ("keystore.type", "PEM".into()),
                ("keystore.key", inline(read("des.pem")?)),
                ("key.password", password()),
                ("keystore.certificate.chain", inline(chain.clone())),
                ("truststore.certificates", inline(fs::read_to_string(&root)?)),
            ],
        ),
    ];
    let mut builder = site.bare_broker(&listeners.each_ref().map(|it| it.0));
    for (listener, settings) in &listeners {
        for (name, value) in settings {
            builder = builder
                .set(&format!("listener.name.{}.ssl.{name}", listener.to_lowercase()), value);
        }
    }
    let broker = builder.set("ssl.client.auth", "required").start()?;

    let alice = site.authority.issue("/CN=alice")?;
    let stranger = Identity::self_signed("/CN=alice")?;
    for (listener, _) in listeners {
        let address = broker.address_of(listener)?;
        let mut client = site.connect(address, Some(&alice)).context(listener)?;
        assert!(shows(&mut client, &own)?, "{listener}");
        assert!(failure(site.connect(address, Some(&stranger))).contains("alert"), "{listener}");
    }
    assert!(!broker.stderr().contains("no effect"), "{}", broker.stderr());
    Ok(())
}

/// The shortest way to a secured Kafka: one self-signed key from `keytool`, as both stores.
#[test]
fn one_store_from_keytool_serves_as_both() -> Result<()> {
    let site = Site::new()?;
    let own = Identity::self_signed("/CN=replaced")?;
    own.keytool(&format!(
        "-genkeypair -keyalg EC -groupname secp384r1 -dname CN=broker -ext SAN=dns:localhost \
         -keystore store.jks -storepass {PASSWORD}"
    ))?;
    for (what, name) in [("-nokeys", "own.pem"), ("-nokeys", "chain.pem"), ("-nocerts", "key.pem")]
    {
        own.openssl(&format!(
            "pkcs12 -in store.jks -passin pass:{PASSWORD} -nodes {what} -out {name}"
        ))?;
    }
    let mut builder = site.bare_broker(&["SSL"]).set("ssl.client.auth", "required");
    for store in ["ssl.keystore", "ssl.truststore"] {
        builder = builder.set(&format!("{store}.location"), text(own.path("store.jks")));
        builder = builder.set(&format!("{store}.password"), PASSWORD);
    }
    let broker = builder.start()?;
    let trusting = Authority(own.clone());
    let connect =
        |identity| served(Client::connect_tls(broker.address_of("SSL")?, &trusting, identity)?);
    connect(Some(&own))?;
    assert!(failure(connect(None)).contains("CertificateRequired"));
    Ok(())
}

#[test]
fn a_password_may_come_from_kafkas_providers() -> Result<()> {
    let site = Site::new()?;
    let own = &site.identity;
    export(own)?;
    let (start, middle, end) = (&PASSWORD[..2], &PASSWORD[2..5], &PASSWORD[5..]);
    fs::write(own.path("secrets.properties"), format!("other=1\nstart = {start}\n"))?;
    fs::write(own.path("middle"), middle)?;
    let (file, directory) = (text(own.path("secrets.properties")), text(own.path("")));
    let class = |name| format!("org.apache.kafka.common.config.provider.{name}ConfigProvider");
    let builder = site.broker(&["SSL"]).set_all([
        ("config.providers", "file, dir, env".to_owned()),
        ("config.providers.file.class", class("File")),
        ("config.providers.dir.class", class("Directory")),
        ("config.providers.env.class", class("EnvVar")),
        ("ssl.keystore.location", text(own.path("store.p12"))),
        (
            "ssl.keystore.password",
            format!("${{file:{file}:start}}${{dir:{directory}:middle}}${{env:END}}"),
        ),
    ]);
    assert!(builder.clone().refusal()?.contains("the environment lacks \"END\""));
    let vault = builder.clone().set("config.providers.env.class", class("Vault"));
    assert!(vault.refusal()?.contains("cannot load Java classes"));
    let broker = builder.environment("END", end).start()?;
    site.connect(broker.address_of("SSL")?, None).map(drop)
}
