//! Which clients' certificates are accepted, and which versions and suites are spoken.

use std::fs;

use anyhow::{Context, Result};
use harness::Client;
use harness::tls::{ECDSA, Identity, LOOPBACK, RSA};
use rustls::CipherSuite;
use rustls::version::{TLS12, TLS13};

use super::{Site, failure, served, text};

#[test]
fn certificates_are_judged_as_java_judges_them() -> Result<()> {
    let site = Site::new()?;
    let root = &site.authority.0;
    let issue = |issuer: &Identity, extensions: &[&str]| {
        issuer.issue_with(&format!("/CN={}", fastrand::u64(..)), ECDSA, extensions)
    };
    let authority = "basicConstraints=critical,CA:TRUE";
    let intermediate = issue(root, &[authority])?;
    let last_intermediate = issue(root, &["basicConstraints=CA:TRUE,pathlen:0"])?;
    let (leaf, old_leaf) = (issue(root, &[LOOPBACK])?, issue(root, &[])?);
    let namesake = Identity::self_signed("/CN=root")?;
    let listed_authority = Identity::self_signed("/CN=listed")?;
    let listed_leaf = issue(&namesake, &[LOOPBACK])?;
    let without_its_key = issue(root, &[])?;
    fs::copy(leaf.key(), without_its_key.key())?;

    let store = site.directory.path().join("trust.pem");
    let listed =
        [root, &listed_authority, &listed_leaf].map(|it| fs::read_to_string(it.certificate()));
    fs::write(&store, listed.into_iter().collect::<Result<String, _>>()?)?;
    let broker = site
        .broker(&["REQUIRED", "REQUESTED", "NONE"])
        .set("ssl.truststore.location", text(store))
        .set("ssl.client.auth", "Required")
        // Kafka would pass over this spelling, and a listener could be left open that way.
        .set("listener.name.REQUESTED.ssl.client.auth", "requested")
        // An unknown setting, whose value nothing has checked.
        .set("listener.name.required.ssl.Client.Auth", "Required")
        .set("listener.name.none.ssl.client.auth", "none")
        .start()?;

    let accepted = [
        ("version 3", leaf.clone()),
        ("version 1", old_leaf.clone()),
        ("version 1 with RSA", root.issue_with("/CN=rsa", RSA, &[])?),
        ("version 3 below an intermediate", issue(&intermediate, &[LOOPBACK])?),
        ("version 1 below an intermediate", issue(&intermediate, &[])?),
        ("a listed authority itself", listed_authority),
        ("a listed leaf", listed_leaf.clone()),
    ];
    let mut refused = vec![
        ("for servers only".to_owned(), issue(root, &["extendedKeyUsage=serverAuth"])?),
        ("without its key".to_owned(), without_its_key),
    ];
    let bad_issuers = [
        ("the root's namesake", namesake),
        ("a leaf", leaf),
        ("a leaf of version 1", old_leaf),
        ("a listed leaf", listed_leaf),
        ("an expired intermediate", issue(root, &[authority, "-days -1"])?),
        ("one intermediate too many", issue(&last_intermediate, &[authority])?),
    ];
    for (version, extensions) in [(1, &[][..]), (3, &[LOOPBACK])] {
        let expired = issue(root, &[extensions, &["-days -1"]].concat())?;
        refused.push((format!("version {version}, expired"), expired));
        for (name, issuer) in &bad_issuers {
            refused.push((format!("version {version} from {name}"), issue(issuer, extensions)?));
        }
    }

    for version in [&TLS12, &TLS13] {
        let connect = |listener, identity| {
            let config = site.authority.client_config(identity, &[version])?;
            served(Client::connect(broker.address_of(listener)?)?.secured(config)?)
        };
        for (name, identity) in &accepted {
            connect("REQUIRED", Some(identity)).context(*name)?;
        }
        for (name, identity) in &refused {
            for listener in ["REQUIRED", "REQUESTED"] {
                let outcome = connect(listener, Some(identity));
                assert!(outcome.is_err(), "{listener} took {name} under {version:?}");
                assert!(failure(outcome).contains("fatal alert"), "{name}");
            }
        }
        assert!(failure(connect("REQUIRED", None)).contains("fatal alert"));
        connect("REQUESTED", None)?;
        connect("NONE", Some(&refused[0].1))?;
    }
    Ok(())
}

#[test]
fn versions_and_suites_follow_the_settings() -> Result<()> {
    let site = Site::new()?;
    let suites = "TLS_RSA_WITH_AES_128_CBC_SHA, TLS_CHACHA20_POLY1305_SHA256, \
                  TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384";
    let broker = site
        .broker(&["OLD", "NEW", "CHOOSY"])
        .set("listener.name.old.ssl.enabled.protocols", "TLSv1.2,TLSv1.1,TLSv1")
        .set("listener.name.new.ssl.enabled.protocols", "TLSv1.3")
        .set("listener.name.choosy.ssl.cipher.suites", suites)
        .start()?;
    for (listener, version, suite) in [
        ("OLD", &TLS12, Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384)),
        ("OLD", &TLS13, None),
        ("NEW", &TLS12, None),
        ("NEW", &TLS13, Some(CipherSuite::TLS13_AES_256_GCM_SHA384)),
        ("CHOOSY", &TLS12, Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256)),
        ("CHOOSY", &TLS13, Some(CipherSuite::TLS13_CHACHA20_POLY1305_SHA256)),
    ] {
        let config = site.authority.client_config(None, &[version])?;
        let client =
            Client::connect(broker.address_of(listener)?)?.secured(config).and_then(served);
        let spoken = client.ok().and_then(|mut it| it.tls().negotiated_cipher_suite());
        assert_eq!(spoken.map(|it| it.suite()), suite, "{listener} under {version:?}");
    }
    Ok(())
}
