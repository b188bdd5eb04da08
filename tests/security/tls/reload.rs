//! Stores whose files change, and dynamic settings across a restart.

use std::fs;

use anyhow::Result;
use harness::tls::{Authority, ECDSA, Identity, LOOPBACK};
use harness::{Hotspool, wait_for};

use super::{Site, failure, served, shows, text};

fn await_log(broker: &Hotspool, words: &str) -> Result<()> {
    wait_for(words, || Ok(broker.stderr().contains(words).then_some(())))
}

#[test]
fn changed_files_are_taken_up_unless_they_are_bad() -> Result<()> {
    let site = Site::new()?;
    let (keys, trust) = (site.directory.path().join("keys"), site.directory.path().join("trust"));
    let replace = |identity: &Identity| fs::copy(identity.pem_store(), &keys);
    replace(&site.identity)?;
    fs::copy(site.authority.certificate(), &trust)?;
    let broker = site
        .broker(&["SSL"])
        .set("ssl.keystore.location", text(&keys))
        .set("ssl.truststore.location", text(&trust))
        .set("ssl.client.auth", "required")
        .set("hotspool.ssl.reload.interval.ms", 20)
        .start()?;
    let (address, alice) = (broker.address_of("SSL")?, site.authority.issue("/CN=alice")?);
    let earlier = site.connect(address, Some(&alice))?;
    let is_shown = |identity| shows(&mut site.connect(address, Some(&alice))?, identity);

    fs::write(&keys, "half a store")?;
    await_log(&broker, "not in the JKS, PKCS12 or PEM format")?;
    fs::remove_file(&keys)?;
    await_log(&broker, "No such file")?;
    replace(&site.authority.0.issue_with("/CN=broker", ECDSA, &[LOOPBACK, "-days -1"])?)?;
    await_log(&broker, "not valid today")?;
    replace(&alice)?;
    await_log(&broker, "ssl.allow.dn.changes")?;
    assert!(is_shown(&site.identity)?);

    let renewed = site.authority.issue("/CN=broker")?;
    replace(&renewed)?;
    wait_for("the new certificate", || Ok(is_shown(&renewed)?.then_some(())))?;

    let other = Authority::new("other")?;
    let bob = other.issue("/CN=bob")?;
    fs::copy(other.certificate(), &trust)?;
    wait_for("the new trust store", || Ok(site.connect(address, Some(&bob)).ok()))?;
    assert!(failure(site.connect(address, Some(&alice))).contains("UnknownCA"));
    served(earlier).map(drop)
}

#[test]
fn a_store_that_was_set_dynamically_outlives_the_one_in_the_file() -> Result<()> {
    let site = Site::new()?;
    let mut broker =
        site.broker(&["SSL"]).set("node.id", 1).set("ssl.allow.dn.changes", true).start()?;
    let renamed = site.authority.issue("/CN=renamed")?;
    let location = ("listener.name.ssl.ssl.keystore.location", &*text(renamed.pem_store()));
    assert_eq!(broker.client()?.set_broker(1, &[location])?, 0);
    fs::remove_file(site.identity.pem_store())?;
    broker.restart()?;
    assert!(shows(&mut site.connect(broker.address_of("SSL")?, None)?, &renamed)?);
    Ok(())
}
