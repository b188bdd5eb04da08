//! SCRAM credentials and delegation tokens through Kafka's tools, and where secrets must not be.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use harness::requests::{set_cluster, text};
use harness::sasl::{PLAIN, SCRAM_SHA_256, SCRAM_SHA_512, client_properties, jaas};
use harness::{
    Batch, Client, Hotspool, HotspoolBuilder, Ports, ScratchDirectory, Tools, free_address,
    wait_for,
};
use hotspool::config::{Alteration, Operation, Settings};
use hotspool::metadata::{Image, Record};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialDeletion;
use kafka_protocol::messages::create_delegation_token_request::CreatableRenewers;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, CreateDelegationTokenRequest, DescribeConfigsRequest,
    DescribeDelegationTokenRequest, DescribeUserScramCredentialsRequest,
};

/// Every secret of these tests has this in it.
const SECRET: &str = "hush";
const FIRST: &str = "hotspool.initial.scram.credentials";
const TOKEN_KEY: &str = "delegation.token.secret.key";

struct Node {
    process: Hotspool,
    sasl: SocketAddr,
    controller: SocketAddr,
    directory: ScratchDirectory,
}

fn builder(data: &Path) -> HotspoolBuilder {
    Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data).set("hotspool.shards", 2)
}

impl Node {
    /// `admin` has the first credential. The umask would let everybody in.
    fn start() -> Result<Self> {
        let (directory, ports, sasl) = (ScratchDirectory::new()?, Ports::free()?, free_address()?);
        let builder = builder(&directory.path().join("data"))
            .wrapper(["sh", "-c", "umask 0; exec \"$@\"", "sh"])
            .set(FIRST, "SCRAM-SHA-512=[name=admin,password=hush-admin]")
            .set(TOKEN_KEY, "hush-key")
            .set("delegation.token.expiry.check.interval.ms", 100);
        let settings = ports.settings_with_sasl(sasl, &[("plain", "hush-plain")]).into_iter();
        let process =
            settings.fold(builder, |builder, (name, to)| builder.set(&name, to)).start()?;
        Ok(Self { process, sasl, controller: ([127, 0, 0, 1], ports.controller).into(), directory })
    }

    fn log_in(&self, mechanism: &str, user: &str, password: &str) -> Result<Client> {
        let mut client = Client::connect(self.sasl)?;
        client.log_in(mechanism, user, password).map(|_| client)
    }

    fn admits_token(&self, id: &str, hmac: &[u8]) -> Result<bool> {
        Ok(Client::connect(self.sasl)?.log_in_by_delegation_token(id, hmac).is_ok())
    }

    /// Runs a tool with these client properties. It must print `wanted`.
    fn run(
        &self,
        tools: &mut Tools,
        properties: &str,
        command: &str,
        wanted: &str,
    ) -> Result<String> {
        let file = self.directory.path().join("client.properties");
        fs::write(&file, properties)?;
        let printed =
            tools.run(self.sasl, &format!("{command} --command-config {}", file.display()))?;
        ensure!(printed.contains(wanted), "{command} printed:\n{printed}");
        Ok(printed)
    }
}

fn everything_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = vec![directory.to_owned()];
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        found.extend(if path.is_dir() { everything_in(&path)? } else { vec![path] });
    }
    Ok(found)
}

fn holds(haystack: &[u8], needle: &[u8]) -> bool {
    haystack.windows(needle.len()).any(|window| window == needle)
}

fn manage_users(node: &mut Node, tools: &mut Tools) -> Result<()> {
    let admin = client_properties(SCRAM_SHA_512, "admin", "hush-admin");
    let mut run = |node: &Node, arguments: &str, wanted| {
        node.run(tools, &admin, &format!("kafka-configs {arguments}"), wanted)
    };
    let add = "--alter --user alice --add-config";
    run(node, &format!("{add} SCRAM-SHA-256=[iterations=8192,password=hush-old]"), "exit 0")?;
    node.log_in(SCRAM_SHA_256, "alice", "hush-old")?;
    assert!(node.log_in(SCRAM_SHA_512, "alice", "hush-old").is_err());
    run(node, &format!("{add} SCRAM-SHA-256=[iterations=1,password=hush]"), "exit 1")?;
    run(node, &format!("{add} SCRAM-SHA-256=[iterations=8192,password=hush-alice]"), "exit 0")?;
    assert!(node.log_in(SCRAM_SHA_256, "alice", "hush-old").is_err());
    run(node, "--describe --user alice", "'alice' are SCRAM-SHA-256=iterations=8192")?;
    run(node, "--describe --entity-type users", "'admin' are SCRAM-SHA-512=iterations=4096")?;
    run(node, "--alter --user admin --delete-config SCRAM-SHA-512", "exit 0")?;
    node.process.restart()?;
    assert!(node.log_in(SCRAM_SHA_512, "admin", "hush-admin").is_err(), "the first user is back");
    node.log_in(SCRAM_SHA_256, "alice", "hush-alice").map(drop)
}

fn manage_tokens(node: &mut Node, tools: &mut Tools) -> Result<()> {
    let alice = client_properties(SCRAM_SHA_256, "alice", "hush-alice");
    let renewer = client_properties(PLAIN, "plain", "hush-plain");
    let create = "kafka-delegation-tokens --create --max-life-time-period -1";
    let printed =
        node.run(tools, &alice, &format!("{create} --renewer-principal User:plain"), "exit 0")?;
    let row =
        printed.lines().rfind(|line| line.contains("[User:plain]")).context(printed.clone())?;
    let [id, password, ..] = Vec::from_iter(row.split_whitespace())[..] else { panic!("{row}") };
    let hmac = BASE64_STANDARD.decode(password)?;

    node.process.kill()?;
    node.process.restart()?;
    let login =
        jaas(SCRAM_SHA_512, &[("username", id), ("password", password), ("tokenauth", "true")]);
    let worker = format!("{}sasl.jaas.config={login}\n", client_properties(SCRAM_SHA_512, "", ""));
    node.run(tools, &worker, "kafka-topics --create --topic results", "Created topic results")?;
    node.run(tools, &worker, create, "UnsupportedByAuthenticationException")?;
    node.run(
        tools,
        &renewer,
        "kafka-delegation-tokens --describe --owner-principal User:alice",
        password,
    )?;
    let renew = format!("kafka-delegation-tokens --renew --renew-time-period -1 --hmac {password}");
    node.run(tools, &renewer, &renew, "New expiry date")?;

    for path in everything_in(&node.directory.path().join("data"))? {
        if path.extension().is_some_and(|extension| extension == "raft") {
            let log = fs::read(&path)?;
            assert!(
                ![&hmac, password.as_bytes(), SECRET.as_bytes()].iter().any(|it| holds(&log, it))
            );
        }
    }
    assert!(!node.process.stderr().contains(password) && node.admits_token(id, &hmac)?);
    let expire =
        format!("kafka-delegation-tokens --expire --expiry-time-period -1 --hmac {password}");
    node.run(tools, &alice, &expire, "exit 0")?;
    assert!(!node.admits_token(id, &hmac)?);
    Ok(())
}

#[test]
fn kafka_s_tools_manage_users_and_tokens() -> Result<()> {
    let (mut node, mut tools) = (Node::start()?, Tools::start()?);
    manage_users(&mut node, &mut tools)?;
    manage_tokens(&mut node, &mut tools)
}

#[test]
fn a_token_ends_with_its_life_or_with_the_secret_key() -> Result<()> {
    let mut node = Node::start()?;
    let (create, describe) = (
        CreateDelegationTokenRequest::default(),
        DescribeDelegationTokenRequest::default().with_owners(None),
    );
    let mut admin = node.log_in(SCRAM_SHA_512, "admin", "hush-admin")?;
    let lasting = admin.call(3, &create)?;
    let brief = admin.call(3, &create.clone().with_max_lifetime_ms(1))?;
    assert_eq!(brief.expiry_timestamp_ms - brief.issue_timestamp_ms, 1);
    wait_for("its removal", || Ok((admin.call(3, &describe)?.tokens.len() == 1).then_some(())))?;
    assert!(!node.admits_token(&brief.token_id, &brief.hmac)?);
    assert!(node.admits_token(&lasting.token_id, &lasting.hmac)?);

    let renewer = CreatableRenewers::default().with_principal_type(text("User"));
    let crowded = create.clone().with_renewers(vec![renewer; 1000]);
    assert_eq!(admin.call(3, &crowded)?.error_code, ResponseError::PolicyViolation.code());

    node.process.restart_with(|builder| builder.set(TOKEN_KEY, "hush-another"))?;
    assert!(!node.admits_token(&lasting.token_id, &lasting.hmac)?);
    assert_eq!(node.log_in(PLAIN, "plain", "hush-plain")?.call(3, &describe)?.tokens, []);
    node.process.restart_with(|builder| builder.unset(TOKEN_KEY))?;
    let refusal = node.log_in(PLAIN, "plain", "hush-plain")?.call(3, &create)?.error_code;
    assert_eq!(refusal, ResponseError::DelegationTokenAuthDisabled.code());
    Ok(())
}

#[test]
fn the_first_credentials_do_not_outlive_the_last_user() -> Result<()> {
    let mut node = Node::start()?;
    let users = |node: &Node| {
        let all = DescribeUserScramCredentialsRequest::default();
        anyhow::Ok(Client::connect(node.controller)?.call(0, &all)?.results.len())
    };
    assert_eq!(users(&node)?, 1);
    let admin = ScramCredentialDeletion::default().with_name(text("admin")).with_mechanism(2);
    let deletion = AlterUserScramCredentialsRequest::default().with_deletions(vec![admin]);
    assert_eq!(Client::connect(node.controller)?.call(0, &deletion)?.results[0].error_code, 0);
    node.process.restart()?;
    assert_eq!(users(&node)?, 0);
    assert!(node.log_in(SCRAM_SHA_512, "admin", "hush-admin").is_err());
    Ok(())
}

#[test]
fn secrets_are_not_described_logged_listed_or_left_readable() -> Result<()> {
    let mut node = Node::start()?;
    let mut client = node.process.client()?;
    client.create_topic("orders", 1, &[])?;
    client.produce("orders", 0, &Batch::of(["value"]))?;
    assert!(node.log_in(PLAIN, "plain", "hush-wrong").is_err());

    let mut replies = String::new();
    let dynamic = ["listener.name.plaintext.ssl.key.password", "a.plug-in.token"];
    for (name, broker) in
        dynamic.into_iter().chain([TOKEN_KEY]).flat_map(|it| [(it, ""), (it, "1")])
    {
        let mut request = set_cluster(&[(name, "hush-dynamic")]);
        request.resources[0].resource_name = text(broker);
        replies += &format!("{:?}", client.call(1, &request)?);
    }
    let resources = ["", "1"].map(|name| {
        let broker = DescribeConfigsResource::default().with_resource_type(4);
        broker.with_resource_name(text(name)).with_configuration_keys(None)
    });
    let request = DescribeConfigsRequest::default().with_resources(resources.into());
    let described = client.call(4, &request.with_include_synonyms(true))?;
    let prefixed = "listener.name.sasl_plaintext.plain.sasl.jaas.config";
    for name in dynamic.into_iter().chain([FIRST, TOKEN_KEY, prefixed]) {
        let mut settings = described.results[1].configs.iter();
        assert!(settings.any(|it| it.name.as_str() == name && it.is_sensitive), "{name}");
    }
    replies += &format!("{described:?}");

    let command_line = fs::read_to_string(format!("/proc/{}/cmdline", node.process.pid()))?;
    assert!(command_line.contains(&format!("{TOKEN_KEY}=********\0")), "{command_line:?}");
    let log = node.process.stderr();
    assert!(log.contains("was given with --override"), "{log}");
    for place in [replies, command_line, log] {
        assert!(!place.contains(SECRET), "{place}");
    }
    // A running broker may rename a file that has been listed.
    node.process.kill()?;
    let paths = everything_in(&node.directory.path().join("data"))?;
    assert!(paths.iter().any(|path| path.extension().is_some_and(|it| it == "raft")), "{paths:?}");
    for path in paths {
        assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o077, 0, "{path:?}");
    }
    Ok(())
}

#[test]
fn a_file_of_settings_that_shows_a_secret_to_all_gets_a_warning() -> Result<()> {
    let directory = ScratchDirectory::new()?;
    let (file, data) = (directory.path().join("server.properties"), directory.path().join("data"));
    let settings = "listeners=PLAINTEXT://127.0.0.1:0\nhotspool.memory.bytes=67108864";
    fs::write(&file, format!("{settings}\nlog.dirs={}\n{TOKEN_KEY}={SECRET}\n", data.display()))?;
    for (mode, warns) in [(0o644, true), (0o640, false)] {
        fs::set_permissions(&file, fs::Permissions::from_mode(mode))?;
        let log =
            builder(&data).command_line(["start".as_ref(), file.as_os_str()]).start()?.stderr();
        assert!(log.contains("chmod o-r") == warns && !log.contains(SECRET), "{log}");
    }
    Ok(())
}

#[test]
fn a_dynamic_secret_is_in_no_debug_output() -> Result<()> {
    let settings = Settings::from([("ssl.key.password".into(), SECRET.into())]);
    let record = Record::BrokerSettings { broker: None, settings: settings.clone() };
    let mut image = Image::default();
    image.replay(record.clone())?;
    let changes = (Alteration::Replace(settings), Operation::Set(SECRET.into()));
    assert!(!format!("{record:?} {image:?} {changes:?}").contains(SECRET));
    Ok(())
}
