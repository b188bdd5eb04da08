//! `kafka-acls` grants, and real clients are held to it.

use std::io::Write;
use std::process::Stdio;

use harness::sasl::{PLAIN, client_properties};
use harness::{ScratchDirectory, Tools};

use super::{Guarded, PASSWORD};

/// What kcat printed, to either output.
fn kcat(site: &Guarded, user: &str, arguments: &str, input: &str) -> String {
    let mut kcat = harness::programs::kcat(site.users);
    kcat.args(["-X", "security.protocol=SASL_PLAINTEXT"])
        .args(["-X", "sasl.mechanism=PLAIN", "-X", &format!("sasl.username={user}")])
        .args(["-X", &format!("sasl.password={PASSWORD}")])
        .args(arguments.split(' '));
    let piped = Stdio::piped;
    let mut kcat = kcat.stdin(piped()).stdout(piped()).stderr(piped()).spawn().unwrap();
    // It may have been refused before it reads.
    let _ = kcat.stdin.take().unwrap().write_all(input.as_bytes());
    let output = kcat.wait_with_output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[track_caller]
fn assert_has(output: String, expected: &str) {
    assert!(output.contains(expected), "no {expected:?} in:\n{output}");
}

#[test]
fn what_kafka_acls_grants_holds_for_real_clients_and_across_a_restart() {
    let mut site = Guarded::start();
    site.admin().create_topic("payments-eu", 1, &[]).unwrap();
    let (mut tools, files) = (Tools::start().unwrap(), ScratchDirectory::new().unwrap());
    let mut acls = |site: &Guarded, arguments: &str| {
        let output = tools.run(site.broker.address(), &format!("kafka-acls {arguments}")).unwrap();
        assert!(output.trim_end().ends_with("exit 0"), "{output}");
        output
    };
    let produce = "-P -t payments-eu -X enable.idempotence=true";
    let transact = "-P -t payments-eu -X transactional.id=till-1";
    let consume = "-G readers -X auto.offset.reset=earliest -c 2 -q payments-eu";
    assert_has(kcat(&site, "alice", "-P -t payments-eu", "lost\n"), "Topic authorization failed");

    let payments = "--topic payments- --resource-pattern-type prefixed";
    acls(&site, &format!("--add --allow-principal User:alice --producer {payments}"));
    assert_eq!(kcat(&site, "alice", produce, "first\n"), "");
    assert_has(kcat(&site, "alice", transact, "lost\n"), "Transactional Id authorization failed");
    acls(&site, "--add --allow-principal User:alice --operation Write --transactional-id till-1");
    assert_has(kcat(&site, "alice", transact, "second\n"), "Transaction successfully committed");
    assert_has(kcat(&site, "alice", "-C -t payments-eu -e", ""), "Topic authorization failed");

    let bob = "--allow-principal User:bob --allow-host 127.0.0.0/8";
    acls(&site, &format!("--add {bob} --consumer --topic payments-eu --group readers"));
    site.broker.restart().unwrap();
    assert_eq!(kcat(&site, "bob", consume, ""), "first\nsecond\n");
    let listed = acls(&site, "--list --topic payments-eu --resource-pattern-type match");
    assert_has(
        listed.clone(),
        "principal=User:alice, host=*, operation=WRITE, permissionType=ALLOW",
    );
    assert_has(
        listed,
        "principal=User:bob, host=127.0.0.0/8, operation=READ, permissionType=ALLOW",
    );

    acls(&site, &format!("--remove --force {payments}"));
    assert_has(kcat(&site, "alice", "-P -t payments-eu", "lost\n"), "Topic authorization failed");

    let properties = files.path().join("bob.properties");
    std::fs::write(&properties, client_properties(PLAIN, "bob", PASSWORD)).unwrap();
    let mut as_bob = |command: &str| {
        let command = format!("{command} --command-config {}", properties.display());
        tools.run(site.users, &command).unwrap()
    };
    let reading = "kafka-console-consumer --topic payments-eu --partition 0 --offset 0";
    assert_has(as_bob(&format!("{reading} --max-messages 2")), "first\nsecond\n");
    assert_has(
        as_bob("kafka-consumer-groups --describe --group others"),
        "GroupAuthorizationException",
    );
    assert_has(as_bob("kafka-acls --list"), "ClusterAuthorizationException");
}
