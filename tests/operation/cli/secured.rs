//! `hotspool user` and `hotspool acl`, and the other commands, over SASL_SSL.

use anyhow::Result;
use harness::sasl::{self, SCRAM_SHA_256, SCRAM_SHA_512};
use harness::tls::Authority;
use harness::{Hotspool, ScratchDirectory, Tools};

use super::{BINARY, Cli, columns, ends_with, numbered_lines};

const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const ACL: &str = "resource name pattern principal permission operation";

#[test]
fn users_get_passwords_and_just_enough_rights() -> Result<()> {
    let (mut tools, authority) = (Tools::start()?, Authority::new("root")?);
    let (data, files) = (ScratchDirectory::new()?, ScratchDirectory::new()?);
    let identity = authority.issue("/CN=broker")?;
    let settings = authority.settings(Some(&identity));
    let settings =
        settings.into_iter().chain(sasl::listener_settings("SASL_SSL", &[("admin", "first")]));
    let builder = Hotspool::builder(BINARY, data.path())
        .set("listeners", "SASL_SSL://127.0.0.1:0")
        .set("security.inter.broker.protocol", "SASL_SSL")
        .set("sasl.mechanism.inter.broker.protocol", SCRAM_SHA_512)
        .set("hotspool.initial.scram.credentials", "SCRAM-SHA-512=[name=admin,password=first]")
        .set("offsets.topic.num.partitions", 1)
        .set("authorizer.class.name", AUTHORIZER)
        .set("super.users", "User:admin");
    let broker =
        settings.fold(builder, |builder, (name, value)| builder.set(&name, value)).start()?;
    let log_in = |mechanism, user: &str, password: &str| {
        let login =
            sasl::client_properties(mechanism, user, password).replace("_PLAINTEXT", "_SSL");
        let trust =
            authority.settings(None).into_iter().map(|(name, to)| format!("{name}={to}\r\n"));
        let path = files.path().join(format!("{user}-{password}-{mechanism}"));
        std::fs::write(&path, login + &String::from_iter(trust))?;
        anyhow::Ok(Cli { properties: Some(path), ..Cli::at(broker.address()) })
    };
    let admin = log_in(SCRAM_SHA_512, "admin", "first")?;
    let mut witness = |cli: &Cli, command: &str| {
        let path = cli.properties.as_ref().unwrap().display();
        tools.run(&cli.bootstrap, &format!("{command} --command-config {path}"))
    };
    Cli::at(broker.address()).refuses("topic list", "", &["TLS and SASL"])?;
    log_in(SCRAM_SHA_512, "admin", "wrong")?.refuses("topic list", "", &["password"])?;

    admin.feed("user set writer", "pen\n")?;
    let password_file = files.path().join("password");
    std::fs::write(&password_file, "\u{feff}glasses\r\n")?;
    admin.text(&format!(
        "user set reader -m scram-sha-256 --iterations 4096 --password-file {}",
        password_file.display()
    ))?;
    admin.refuses("user set nobody", "", &["empty"])?;
    admin.refuses("user set nobody", "two\nlines\n", &["more than one line"])?;
    assert_eq!(
        columns(&admin.json("user list")?, "user mechanism iterations")[1..],
        ["reader SCRAM-SHA-256 4096", "writer SCRAM-SHA-256 8192", "writer SCRAM-SHA-512 8192"]
    );
    let writer = log_in(SCRAM_SHA_512, "writer", "pen")?;
    let reader = log_in(SCRAM_SHA_256, "reader", "glasses")?;

    admin.text("topic create pay.in")?;
    writer.refuses("produce pay.in", "early\n", &["hotspool acl add"])?;
    writer.refuses("user list", "", &["hotspool acl add"])?;
    admin.text("acl add -p writer --producer -t pay. --prefixed")?;
    admin.text("acl add -p User:reader --consumer -t pay.in -g audit")?;
    admin.refuses(
        "acl add -p reader -g audit -o write",
        "",
        &["write means nothing on a group"],
    )?;
    assert_eq!(
        columns(&admin.json("acl list --topic pay.in")?, ACL),
        [
            "topic pay. prefixed User:writer allow write",
            "topic pay. prefixed User:writer allow create",
            "topic pay. prefixed User:writer allow describe",
            "topic pay.in literal User:reader allow read",
            "topic pay.in literal User:reader allow describe",
        ]
    );
    // Kafka's own shorthands add nothing to these.
    let ours = admin.json("acl list")?;
    for words in [
        "User:writer --producer --topic pay. --resource-pattern-type prefixed",
        "User:reader --consumer --topic pay.in --group audit",
    ] {
        let added = witness(&admin, &format!("kafka-acls --add --allow-principal {words}"))?;
        assert!(added.ends_with("exit 0"), "{added}");
    }
    assert_eq!(admin.json("acl list")?, ours);
    let listed = witness(&reader, "kafka-topics --list")?;
    assert!(listed.starts_with("pay.in\n") && listed.ends_with("exit 0"), "{listed}");

    let lines = numbered_lines(0..30_000);
    writer.feed("produce pay.in", &lines)?;
    assert!(reader.text("consume pay.in -e")? == lines);
    writer.refuses("consume pay.in -e", "", &["not allowed"])?;
    assert_eq!(
        columns(&reader.json("topic describe pay.in")?["partitions"], "end_offset"),
        ["30000"]
    );
    reader.text("group reset audit -t pay.in --to -10 --execute")?;
    assert_eq!(columns(&reader.json("group lag")?, "group lag"), ["audit 10"]);
    assert_eq!(reader.json("cluster status")?["healthy"], true);

    admin.text("topic create ledger")?;
    admin.text("acl add -p reader -t ledger -o describe")?;
    let half = reader.run("group reset audit -t ledger -t pay.in --to 0 --execute --json", "")?;
    ends_with(&half, 1, &["ledger", "not allowed"])?;
    let half: serde_json::Value = serde_json::from_slice(&half.stdout)?;
    assert_eq!(
        columns(&half["offsets"], "topic old_offset new_offset applied"),
        ["ledger null 0 false", "pay.in 29990 0 true"]
    );
    admin.text("acl remove -p reader -t ledger --yes")?;

    admin.text("acl add -p writer -t pay.in -o Write --deny --host 127.0.0.1")?;
    writer.refuses("produce pay.in", "denied\n", &["not allowed", "0 records acknowledged"])?;
    admin.refuses("acl remove --yes", "", &["--principal"])?;
    admin.refuses("acl remove -p writer", "", &["pay.", "3 ACLs", "--yes"])?;
    admin.refuses("acl remove -p writer -t pay.in --yes", "", &["no ACL matches"])?;
    admin.text("acl remove -p writer -t pay.in --deny --yes")?;
    writer.feed("produce pay.in", "allowed\n")?;
    admin.text("acl remove -p reader --consumer -t pay.in -g audit --yes")?;
    let listed = witness(&admin, "kafka-acls --list")?;
    assert!(listed.contains("User:writer") && !listed.contains("User:reader"), "{listed}");

    admin.refuses("user delete writer", "", &["--yes"])?;
    admin.text("user delete writer --yes")?;
    admin.refuses("user delete writer --yes", "", &["hotspool user list"])?;
    writer.refuses("topic list", "", &["password"])
}
