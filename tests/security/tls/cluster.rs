//! Three nodes with no link in the clear: clients log in over TLS, brokers show certificates and
//! log in, controllers are known by their certificates, and ACLs are on.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use harness::acls::{ALL, AUTHORIZER, allow, group, topic, transactional_id};
use harness::requests::placed;
use harness::sasl::{SCRAM_SHA_256, SCRAM_SHA_512, jaas};
use harness::tls::{Authority, ECDSA};
use harness::{Batch, Client, Hotspool, Layout, PartitionView, Role, RoundTrip, wait_for};
use kafka_protocol::ResponseError;

use super::{BINARY, Site, failure, text};

const NODES: [i32; 3] = [1, 2, 3];
const BROKERS_PORT: u16 = 19094;
const PASSWORD: &str = "login-secret";

struct Secured {
    site: Site,
    layout: Layout,
    running: BTreeMap<i32, Hotspool>,
}

impl Secured {
    fn names(&self, id: i32) -> String {
        format!("subjectAltName=DNS:localhost,IP:{}", self.layout.host(id))
    }

    fn start(&mut self, ids: &[i32]) -> Result<()> {
        let Self { site, layout, .. } = &*self;
        let users = [
            (SCRAM_SHA_256, "node"),
            (SCRAM_SHA_512, "admin"),
            (SCRAM_SHA_512, "alice"),
            (SCRAM_SHA_512, "eve"),
        ];
        let users =
            users.map(|(mechanism, name)| format!("{mechanism}=[name={name},password={PASSWORD}]"));
        let mut started = BTreeMap::new();
        for &id in ids {
            let identity = site.authority.0.issue_with(
                &format!("/CN=node-{id}"),
                ECDSA,
                &[&self.names(id)],
            )?;
            let store = site.directory.path().join(format!("{id}.pem"));
            std::fs::copy(identity.pem_store(), &store)?;
            let listeners = format!(
                "CLIENTS://{},BROKERS://{}:{BROKERS_PORT},CONTROLLER://{}",
                layout.address(id),
                layout.host(id),
                layout.controller_address(id)
            );
            let node = Hotspool::builder(BINARY, site.directory.path().join(id.to_string()))
                .wrapper(harness::Cluster::FAVOURED)
                .set_all(layout.settings(id))
                .set_all(site.authority.settings(None))
                .set_all([
                    ("listeners", &*listeners),
                    (
                        "listener.security.protocol.map",
                        "CLIENTS:SASL_SSL,BROKERS:SASL_SSL,CONTROLLER:SSL",
                    ),
                    ("inter.broker.listener.name", "BROKERS"),
                    ("ssl.keystore.location", &text(store)),
                    // Which does not count for CLIENTS, since that has SASL.
                    ("ssl.client.auth", "required"),
                    ("listener.name.brokers.ssl.client.auth", "required"),
                    ("ssl.principal.mapping.rules", "RULE:^CN=node-[0-9]$/node/,DEFAULT"),
                    ("listener.name.clients.sasl.enabled.mechanisms", SCRAM_SHA_512),
                    (
                        "listener.name.clients.scram-sha-512.sasl.jaas.config",
                        &jaas(SCRAM_SHA_512, &[]),
                    ),
                    ("listener.name.brokers.sasl.enabled.mechanisms", SCRAM_SHA_256),
                    (
                        "listener.name.brokers.scram-sha-256.sasl.jaas.config",
                        &jaas(SCRAM_SHA_256, &[("username", "node"), ("password", PASSWORD)]),
                    ),
                    ("sasl.mechanism.inter.broker.protocol", SCRAM_SHA_256),
                    ("hotspool.initial.scram.credentials", &users.join(",")),
                    AUTHORIZER,
                    ("super.users", "User:node;User:admin"),
                    ("hotspool.shards", "2"),
                    ("offsets.topic.num.partitions", "1"),
                    ("transaction.state.log.num.partitions", "1"),
                ]);
            started.insert(id, node.launch(layout.address(id))?);
        }
        started.values_mut().try_for_each(Hotspool::await_listening)?;
        self.running.append(&mut started);
        Ok(())
    }

    fn client(&self, id: i32, user: &str) -> Result<Client> {
        let mut client = Client::connect_tls(self.layout.address(id), &self.site.authority, None)?;
        client.log_in(SCRAM_SHA_512, user, PASSWORD).map(|_| client)
    }

    /// Waits until every running broker shows the topic's one partition so. Returns its leader.
    fn await_partition(
        &self,
        name: &str,
        is_wanted: impl Fn(&PartitionView) -> bool,
    ) -> Result<i32> {
        let mut leader = None;
        for &id in self.running.keys() {
            let mut client = self.client(id, "admin")?;
            let find =
                || Ok(client.partitions(name)?.map(|mut all| all.remove(0)).filter(&is_wanted));
            leader = wait_for(name, find)?.leader;
        }
        leader.context("it has no leader")
    }

    fn place(&self, name: &str, leader: i32) -> Result<()> {
        let replicas = [0, 1, 2].map(|step| (leader - 1 + step) % 3 + 1);
        self.client(leader, "admin")?.create(placed(name, &[&replicas], &[])).map(drop)
    }

    /// The coordinator's node leads one of these topics at most, so the others need its links.
    fn run_transactions(&self, topics: &[String]) -> Result<()> {
        let mut settings = self.site.authority.librdkafka_settings(None);
        settings.extend([
            "security.protocol=SASL_SSL".to_owned(),
            format!("sasl.mechanism={SCRAM_SHA_512}"),
            "sasl.username=alice".to_owned(),
            format!("sasl.password={PASSWORD}"),
            "transactional.id=pay".to_owned(),
        ]);
        let bootstrap = self.running.keys().map(|&id| self.layout.address(id).to_string());
        let bootstrap = bootstrap.collect::<Vec<_>>().join(",");
        topics
            .iter()
            .try_for_each(|name| RoundTrip::ConfluentKafka.run(&bootstrap, name, &settings))
    }
}

#[test]
fn a_cluster_with_every_link_secured_replicates_fails_over_and_commits() -> Result<()> {
    let layout = Layout::on_loopback(&[Role::Combined; 3]);
    let mut cluster = Secured { site: Site::new()?, layout, running: BTreeMap::new() };
    cluster.start(&NODES)?;
    let mut admin = cluster.client(1, "admin")?;
    wait_for("every broker", || Ok((admin.brokers()?.len() == NODES.len()).then_some(())))?;
    let rights = [topic("pay"), group("pay"), transactional_id("pay")];
    admin.add_acls(rights.map(|resource| allow("alice", ALL, resource.prefixed())))?;
    let doomed = wait_for("the active controller", || admin.quorum())?.leader;
    let survivors: Vec<_> = NODES.into_iter().filter(|&id| id != doomed).collect();

    let topics =
        |round: &str| Vec::from_iter(survivors.iter().map(|id| format!("pay-{round}-{id}")));
    for names in [topics("before"), topics("after")] {
        names.iter().zip(&survivors).try_for_each(|(name, &leader)| cluster.place(name, leader))?;
    }
    cluster.place("payments", doomed)?;
    cluster.await_partition("payments", PartitionView::is_in_sync)?;
    let batches: Vec<_> = (0..8).map(|number| Batch::of([vec![number; 400_000]])).collect();
    let send = |cluster: &Secured, leader, batches: &[Batch]| {
        let mut alice = cluster.client(leader, "alice")?;
        alice.await_leaders("payments", 1)?;
        batches.iter().try_for_each(|batch| alice.produce("payments", 0, batch).map(drop))
    };
    send(&cluster, doomed, &batches[..4])?;
    let denial = failure(cluster.client(doomed, "eve")?.produce("payments", 0, &batches[0]));
    assert!(denial.contains("TopicAuthorizationFailed"), "{denial}");
    cluster.run_transactions(&topics("before"))?;

    cluster.running.remove(&doomed).context("it runs")?.kill()?;
    let heir =
        cluster.await_partition("payments", |it| it.isr == survivors && it.leader.is_some())?;
    send(&cluster, heir, &batches[4..])?;
    cluster.run_transactions(&topics("after"))?;

    // The node that returns copies what it has missed, and then serves all of it.
    cluster.start(&[doomed])?;
    cluster.await_partition("payments", PartitionView::is_in_sync)?;
    cluster.running.remove(&heir).context("it runs")?.stop()?;
    cluster.await_partition("payments", |it| it.leader == Some(doomed))?;
    let mut alice = cluster.client(doomed, "alice")?;
    alice.await_leaders("payments", 1)?;
    let stored = alice.consume("payments", 0, 0)?;
    let values =
        |batches: &[Batch]| Vec::from_iter(batches.iter().map(|it| it.records[0].value.clone()));
    assert!(values(&stored) == values(&batches));

    for address in [
        (cluster.layout.host(doomed), BROKERS_PORT).into(),
        cluster.layout.controller_address(doomed),
    ] {
        assert!(failure(cluster.site.connect(address, None)).contains("CertificateRequired"));
    }
    // Clients may trust another authority, but the other nodes do not.
    let foreign = Authority::new("other")?.0;
    let foreign =
        foreign.issue_with(&format!("/CN=node-{doomed}"), ECDSA, &[&cluster.names(doomed)])?;
    let mut admin = cluster.client(doomed, "admin")?;
    let refused = ResponseError::InvalidRequest.code();
    for (listener, code) in [("brokers", refused), ("controller", refused), ("clients", 0)] {
        let name = format!("listener.name.{listener}.ssl.keystore.location");
        assert_eq!(
            admin.set_broker(doomed, &[(&name, &text(foreign.pem_store()))])?,
            code,
            "{name}"
        );
    }
    Ok(())
}
