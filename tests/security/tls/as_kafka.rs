//! Kafka and Hotspool start from the same settings and stores, and must do the same with them.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use harness::acls::{AUTHORIZER, DESCRIBE, allow, topic};
use harness::requests::topic_name;
use harness::tls::{Authority, ECDSA, Identity, PASSWORD};
use harness::{Client, Hotspool, Kafka, Ports, Tools, free_address, wait_for};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;

use super::{BINARY, Site, export, shows, text};

const RULES: &str = r"RULE:^CN=(.*?),OU=Services$/$1/, RULE:^CN=(\w+),OU=(?<unit>\w+),O=Bank$/$1@${unit}/L,
    RULE:^CN=([^,]*),O=a\/b$/$1\/$7\$/U, RULE:CN=twice(.*)|(x?)/<$1>/, RULE:^(O=Kept)$/$10/";

/// The listener, a subject as OpenSSL takes it, and the user's name.
const USERS: &[(&str, &str, &str)] = &[
    (
        "SSL",
        "/C=DE/ST=Hessen/L=Kassel/O=Bank/OU=Cards/CN=alice",
        "CN=alice,OU=Cards,O=Bank,L=Kassel,ST=Hessen,C=DE",
    ),
    ("SSL", "/DC=org/DC=bank/street=Main/UID=7+CN=bob", "CN=bob+UID=7,STREET=Main,DC=bank,DC=org"),
    (
        "SSL",
        "/CN=eve/emailAddress=e@b.org/serialNumber=12",
        "2.5.4.5=#13023132,1.2.840.113549.1.9.1=#16076540622e6f7267,CN=eve",
    ),
    (
        "SSL",
        r#"/O=Bank, "Inc" <a\+b>; c\\d/CN= #J=ürgen "#,
        r#"CN=\ \#J\=ürgen\ ,O=Bank\, \"Inc\" \<a\+b\>\; c\\d"#,
    ),
    ("MAPPED", "/OU=Services/CN=Billing", "Billing"),
    ("MAPPED", "/O=Bank/OU=Cards/CN=Alice", "alice@cards"),
    ("MAPPED", r"/O=a\/b/CN=slash", "SLASH/$7$"),
    ("MAPPED", "/CN=twice-over", "<-over><>"),
    ("MAPPED", "/O=Kept", "O=Kept0"),
];

struct Node {
    ports: Ports,
    ssl: SocketAddr,
    mapped: SocketAddr,
    store: String,
}

impl Node {
    fn new(site: &Site, name: &str) -> Result<Self> {
        let store = text(site.directory.path().join(format!("{name}.keystore.jks")));
        fs::copy(site.identity.path("store.p12"), &store)?;
        Ok(Self { ports: Ports::free()?, ssl: free_address()?, mapped: free_address()?, store })
    }

    fn plain(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.ports.clients).into()
    }

    fn settings(&self, authority: &Authority) -> Vec<(String, String)> {
        let Self { ports, ssl, mapped, store } = self;
        let (plain, controller) = (self.plain(), ports.controller);
        let listeners = format!(
            "PLAINTEXT://{plain},CONTROLLER://127.0.0.1:{controller},SSL://{ssl},MAPPED://{mapped}"
        );
        let own = [
            ("listeners", &*listeners),
            (
                "listener.security.protocol.map",
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,MAPPED:SSL",
            ),
            ("ssl.keystore.location", store),
            ("ssl.keystore.password", PASSWORD),
            ("ssl.client.auth", "requested"),
            ("listener.name.mapped.ssl.principal.mapping.rules", &RULES.replace('\n', "")),
            AUTHORIZER,
            ("super.users", "User:ANONYMOUS"),
        ];
        let own = own.map(|(name, value)| (name.to_owned(), value.to_owned()));
        ports.settings().into_iter().chain(authority.settings(None)).chain(own).collect()
    }
}

/// Each user may describe a topic that no other may.
fn names_users_alike(site: &Site, node: &Node, identities: &[Identity]) -> Result<()> {
    let grants = USERS.iter().enumerate();
    let grants =
        grants.map(|(number, it)| allow(it.2, DESCRIBE, topic(&format!("topic-{number}"))));
    Client::connect(node.plain())?.add_acls(grants)?;

    let topics = (0..USERS.len()).map(|number| {
        MetadataRequestTopic::default().with_name(Some(topic_name(&format!("topic-{number}"))))
    });
    let request = MetadataRequest::default()
        .with_topics(Some(topics.collect()))
        .with_allow_auto_topic_creation(false);
    let visible = |address, identity| -> Result<Vec<String>> {
        let mut topics = site.connect(address, identity)?.call(12, &request)?.topics;
        topics.retain(|topic| topic.error_code != ResponseError::TopicAuthorizationFailed.code());
        Ok(topics.into_iter().filter_map(|topic| Some(topic.name?.to_string())).collect())
    };
    let mut misnamed = Vec::new();
    for (number, ((listener, _, user), identity)) in USERS.iter().zip(identities).enumerate() {
        let address = if *listener == "SSL" { node.ssl } else { node.mapped };
        if visible(address, Some(identity)).context(*user)? != [format!("topic-{number}")] {
            misnamed.push(user);
        }
    }
    anyhow::ensure!(misnamed.is_empty(), "these have other names: {misnamed:#?}");
    assert_eq!(visible(node.ssl, None)?.len(), USERS.len(), "no certificate means ANONYMOUS");
    assert!(visible(node.mapped, Some(&identities[0])).is_err(), "no rule matches");
    Ok(())
}

fn changes_stores_alike(site: &Site, node: &Node, tools: &mut Tools) -> Result<()> {
    const LOCATION: &str = "listener.name.ssl.ssl.keystore.location";
    let store = |subject, extensions: &[&str]| {
        let identity = site.authority.0.issue_with(subject, ECDSA, extensions)?;
        export(&identity).map(|()| identity)
    };
    let is_shown = |identity: &Identity| shows(&mut site.connect(node.ssl, None)?, identity);
    let mut admin = Client::connect(node.plain())?;
    let renamed = store("/CN=renamed", &[harness::tls::LOOPBACK])?;
    let with_fewer_names = store("/CN=broker", &["subjectAltName=DNS:localhost"])?;
    for (name, value) in [
        (LOCATION, text(renamed.path("store.p12"))),
        (LOCATION, text(with_fewer_names.path("store.p12"))),
        (LOCATION, text(renamed.path("missing"))),
        (LOCATION, text(renamed.path("extensions"))),
        ("listener.name.ssl.ssl.keystore.password", "wrong".to_owned()),
        ("ssl.keystore.location", node.store.clone()),
    ] {
        let code = admin.set_broker(1, &[(name, &value)])?;
        assert_eq!(code, ResponseError::InvalidRequest.code(), "{name}={value}");
    }
    assert!(is_shown(&site.identity)?);

    // The second time, the setting has this value already.
    for _ in 0..2 {
        let renewed = store("/CN=broker", &[&format!("{},DNS:more", harness::tls::LOOPBACK)])?;
        fs::copy(renewed.path("store.p12"), &node.store)?;
        let command =
            format!("kafka-configs --alter --broker 1 --add-config {LOCATION}={}", node.store);
        let printed = tools.run(node.plain(), &command)?;
        assert!(printed.ends_with("exit 0"), "{printed}");
        wait_for("the new certificate", || Ok(is_shown(&renewed)?.then_some(())))?;
    }
    Ok(())
}

#[test]
fn principals_and_changes_of_stores_are_kafkas() -> Result<()> {
    let site = Site::new()?;
    export(&site.identity)?;
    let identities: Vec<_> =
        USERS.iter().map(|it| site.authority.issue(it.1)).collect::<Result<_>>()?;
    let (ours, theirs) = (Node::new(&site, "hotspool")?, Node::new(&site, "kafka")?);
    let _hotspool = Hotspool::builder(BINARY, site.directory.path().join("hotspool"))
        .set_all(ours.settings(&site.authority))
        .set("hotspool.ssl.reload.interval.ms", 0)
        .start()?;
    // It meets the deadline for handshakes while Kafka starts.
    let mut silent = Client::connect(ours.ssl)?;
    let kafka = theirs
        .settings(&site.authority)
        .into_iter()
        .fold(Kafka::builder(site.directory.path().join("kafka")), |builder, (name, value)| {
            builder.set(&name, value.replace('\\', r"\\"))
        });
    let _kafka = kafka.start_in_cluster(theirs.plain())?;
    let mut tools = Tools::start()?;
    for (product, node) in [("Kafka", &theirs), ("Hotspool", &ours)] {
        eprintln!("Against {product}");
        names_users_alike(&site, node, &identities)?;
        changes_stores_alike(&site, node, &mut tools)?;
    }
    assert!(silent.receive_raw()?.is_none());
    Ok(())
}
