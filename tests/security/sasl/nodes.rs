//! Two nodes log in to each other, as controllers and as brokers, and keep their links past the
//! end of a session.

use std::net::SocketAddr;
use std::time::Duration;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, EcdsaKeyPair, KeyPair, UnparsedPublicKey};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use harness::provider::{self, CLIENT_SECRET, Provider, Signer};
use harness::requests::placed;
use harness::sasl::{self, OAUTHBEARER, PLAIN, SCRAM_SHA_256, SCRAM_SHA_512};
use harness::tls::Identity;
use harness::{Batch, Client, Hotspool, Layout, Role, ScratchDirectory, wait_for};
use kafka_protocol::messages::{ApiKey, DescribeClusterRequest};
use serde_json::Value;

use super::relay::Relay;
use super::{PASSWORD, assert_keeps_secrets, await_log, builder, first_credentials};

const SESSION: Duration = Duration::from_millis(1000);
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";

struct Pair {
    nodes: [Hotspool; 2],
    controllers: [SocketAddr; 2],
    to_controllers: [Relay; 2],
    to_brokers: [Relay; 2],
    _data: [ScratchDirectory; 2],
}

impl Pair {
    /// Only the principals that the logins should give have any rights between the nodes.
    fn launch(mechanisms: [&str; 2], provider: &Provider, more: &[(&str, &str)]) -> Self {
        let layout = Layout::on_loopback(&[Role::Combined; 2]);
        let internal = |id| SocketAddr::from((layout.host(id), 19094));
        let controllers = [1, 2].map(|id| layout.controller_address(id));
        let to_controllers = controllers.map(Relay::to);
        let to_brokers = [1, 2].map(|id| Relay::to(internal(id)));
        let data = [(); 2].map(|()| ScratchDirectory::new().unwrap());
        let nodes = [1, 2].map(|id| {
            let (place, mut settings) = (id as usize - 1, layout.settings(id));
            for (listener, mechanism) in ["controller", "internal"].into_iter().zip(mechanisms) {
                settings.extend(sasl::listener_settings(listener, &[("node", PASSWORD)]));
                settings.extend(provider::validator_settings(listener, &provider.keys_url()));
                let name = format!("listener.name.{listener}.sasl.enabled.mechanisms");
                settings.insert(name, format!("{PLAIN},{mechanism}"));
            }
            settings.extend(more.iter().map(|&(name, value)| (name.into(), value.into())));
            let listeners = format!("{},INTERNAL://{}", settings["listeners"], internal(id));
            let advertised = format!(
                "PLAINTEXT://{},INTERNAL://{}",
                layout.address(id),
                to_brokers[place].address
            );
            let [one, two] = to_controllers.each_ref().map(|relay| relay.address);
            let protocols = "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT,INTERNAL:SASL_PLAINTEXT";
            builder(&data[place], settings)
                .set("listeners", listeners)
                .set("advertised.listeners", advertised)
                .set("controller.quorum.voters", format!("1@{one},2@{two}"))
                .set("listener.security.protocol.map", protocols)
                .set("inter.broker.listener.name", "INTERNAL")
                .set("sasl.mechanism.controller.protocol", mechanisms[0])
                .set("sasl.mechanism.inter.broker.protocol", mechanisms[1])
                .set("hotspool.initial.scram.credentials", first_credentials("node"))
                .set(
                    "authorizer.class.name",
                    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                )
                .set("super.users", "User:node;User:asserted;User:ANONYMOUS")
                .set("connections.max.reauth.ms", SESSION.as_millis())
                .set("replica.fetch.wait.max.ms", 50)
                .launch(layout.address(id))
                .unwrap()
        });
        Self { nodes, controllers, to_controllers, to_brokers, _data: data }
    }

    fn replicates_across_sessions(mut self) {
        self.nodes.iter_mut().for_each(|node| node.await_listening().unwrap());
        let mut client = self.nodes[0].client().unwrap();
        wait_for("both brokers", || Ok((client.brokers()?.len() == 2).then_some(()))).unwrap();
        client.create(placed("orders", &[&[1, 2]], &[("min.insync.replicas", "2")])).unwrap();
        let is_renewed = || {
            self.to_brokers.iter().any(|relay| relay.has_seen_renewal("hotspool", ApiKey::Fetch))
                && self.to_controllers.iter().any(|relay| relay.longest_service() > 2 * SESSION)
        };
        wait_for("both kinds of link to be renewed", || Ok(is_renewed().then_some(()))).unwrap();
        wait_for("a write to both", || Ok(client.produce("orders", 0, &Batch::of(["x"])).ok()))
            .unwrap();

        let describe = DescribeClusterRequest::default().with_endpoint_type(2);
        assert!(Client::connect(self.controllers[0]).unwrap().call(1, &describe).is_err());
        let as_tool =
            || Client::connect_as(self.controllers[0], "node", PASSWORD)?.call(1, &describe);
        wait_for("a tool's answer", || Ok(as_tool().ok().filter(|it| it.brokers.len() == 2)))
            .unwrap();
        self.nodes.iter().for_each(|node| assert_keeps_secrets(&node.stderr()));
    }
}

fn provider() -> Provider {
    Provider::start(Signer::ecdsa("one").unwrap(), None).unwrap()
}

#[test]
fn by_scram_from_the_first_start() {
    let pair = Pair::launch([SCRAM_SHA_512, SCRAM_SHA_256], &provider(), &[]);
    let doubts = |node: &Hotspool| node.stderr().contains("had caught up must log in again");
    wait_for("the first links to end", || Ok(pair.nodes.iter().any(doubts).then_some(()))).unwrap();
    pair.replicates_across_sessions();
}

#[test]
fn by_plain_and_by_client_credentials_whose_token_is_reused_and_replaced() {
    let provider = provider();
    provider.state().lifetime_seconds = 3;
    let options = [("clientId", "node"), ("clientSecret", CLIENT_SECRET), ("scope", "a b")];
    let jaas = sasl::jaas(OAUTHBEARER, &options);
    let settings = [
        (TOKEN_URL, &*provider.token_url()),
        ("listener.name.controller.oauthbearer.sasl.jaas.config", &jaas),
    ];
    let pair = Pair::launch([OAUTHBEARER, PLAIN], &provider, &settings);
    let is_replaced = || Ok((provider.state().token_requests.len() > 2).then_some(()));
    wait_for("a node's second token", is_replaced).unwrap();
    pair.replicates_across_sessions();
    assert_eq!(provider.state().token_requests[0], "scope=a+b&grant_type=client_credentials");
}

#[test]
fn by_a_token_file_and_by_a_signed_assertion() {
    let (provider, identity) = (provider(), Identity::self_signed("/CN=node").unwrap());
    let (token_file, key_file) = (identity.path("token"), identity.path("encrypted.pem"));
    let token = provider.state().signers[0].sign(&provider::claims("node", 600));
    std::fs::write(&token_file, format!("\u{feff}{token}\r\n")).unwrap();
    identity.openssl("pkcs8 -topk8 -in key.pem -out encrypted.pem -passout pass:hush").unwrap();
    identity.openssl("pkcs8 -topk8 -in key.pem -out key.der -outform der -nocrypt").unwrap();
    let for_controllers = format!("listener.name.controller.{TOKEN_URL}");
    let settings = [
        (&*for_controllers, &*format!("file:{}", token_file.display())),
        (TOKEN_URL, &provider.token_url()),
        ("sasl.oauthbearer.assertion.algorithm", "ES256"),
        ("sasl.oauthbearer.assertion.claim.iss", "node"),
        ("sasl.oauthbearer.assertion.claim.jti.include", "true"),
        ("sasl.oauthbearer.assertion.private.key.file", key_file.to_str().unwrap()),
        ("sasl.oauthbearer.assertion.private.key.passphrase", "hush"),
    ];
    Pair::launch([OAUTHBEARER; 2], &provider, &settings).replicates_across_sessions();

    let forms = provider.state().token_requests.clone();
    assert!(forms.len() <= 2, "a node's one token serves all its logins");
    let form = &forms[0];
    let assertion = form.split('&').find_map(|it| it.strip_prefix("client_assertion=")).unwrap();
    let (signed, signature) = assertion.rsplit_once('.').unwrap();
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let signing = &aws_lc_rs::signature::ECDSA_P256_SHA256_FIXED_SIGNING;
    let key = EcdsaKeyPair::from_pkcs8(signing, &std::fs::read(identity.path("key.der")).unwrap());
    let public = UnparsedPublicKey::new(
        &ECDSA_P256_SHA256_FIXED,
        key.unwrap().public_key().as_ref().to_vec(),
    );
    public.verify(signed.as_bytes(), &decode(signature)).unwrap();
    let claims: Value = serde_json::from_slice(&decode(signed.split_once('.').unwrap().1)).unwrap();
    assert!(claims["iss"] == "node" && claims["jti"].is_string(), "{claims}");
    assert_eq!(claims["exp"].as_i64(), claims["iat"].as_i64().map(|issued| issued + 300));
}

#[test]
fn a_node_that_is_refused_says_why() {
    let provider = provider();
    let wrong = sasl::jaas(SCRAM_SHA_256, &[("username", "node"), ("password", "wrong-hush")]);
    let by_password = [("listener.name.controller.scram-sha-256.sasl.jaas.config", &*wrong)];
    let by_provider = [
        (TOKEN_URL, &*provider.token_url()),
        ("sasl.oauthbearer.client.credentials.client.id", "node"),
        ("sasl.oauthbearer.client.credentials.client.secret", "wrong-hush"),
    ];
    for (mechanism, settings, wanted) in [
        (SCRAM_SHA_256, &by_password[..], "the login by SCRAM-SHA-256 failed: it says"),
        (OAUTHBEARER, &by_provider, "401 Unauthorized (invalid_client)"),
    ] {
        let pair = Pair::launch([mechanism, PLAIN], &provider, settings);
        await_log(&pair.nodes[0], wanted);
        assert_keeps_secrets(&pair.nodes[0].stderr());
    }
}
