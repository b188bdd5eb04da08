//! Access control. What Kafka can be asked too is in `tests/comparison`.

mod clients;
mod enforcement;
mod nodes;
mod share_states;
mod streams;

use std::net::SocketAddr;

use harness::acls::AUTHORIZER;
use harness::sasl::listener_settings;
use harness::{Client, Hotspool, HotspoolBuilder, ScratchDirectory, free_address};

const PASSWORD: &str = "secret";

fn builder(data: &ScratchDirectory) -> HotspoolBuilder {
    Hotspool::builder(env!("CARGO_BIN_EXE_hotspool"), data.path())
        .set("hotspool.shards", 2)
        .set("offsets.topic.num.partitions", 1)
        .set("transaction.state.log.num.partitions", 1)
        .set("group.initial.rebalance.delay.ms", 0)
        .set("group.consumer.assignment.interval.ms", 0)
}

/// Its first listener is plain, is the one between brokers, and has only super users. On its second,
/// `alice` and `bob` log in.
struct Guarded {
    broker: Hotspool,
    users: SocketAddr,
    _data: ScratchDirectory,
}

impl Guarded {
    fn start() -> Self {
        Self::start_with(|builder| builder.set(AUTHORIZER.0, AUTHORIZER.1))
    }

    fn start_with(change: impl FnOnce(HotspoolBuilder) -> HotspoolBuilder) -> Self {
        let (data, users) = (ScratchDirectory::new().unwrap(), free_address().unwrap());
        let builder = builder(&data)
            .set("super.users", " User:CN=x,O=y ; User:ANONYMOUS;")
            .set("listeners", format!("PLAINTEXT://127.0.0.1:0,USERS://{users}"))
            .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,USERS:SASL_PLAINTEXT");
        let logins = listener_settings("USERS", &[("alice", PASSWORD), ("bob", PASSWORD)]);
        let builder = logins.iter().fold(builder, |builder, (name, to)| builder.set(name, to));
        Self { broker: change(builder).start().unwrap(), users, _data: data }
    }

    fn admin(&self) -> Client {
        self.broker.client().unwrap()
    }

    fn user(&self, name: &str) -> Client {
        Client::connect_as(self.users, name, PASSWORD).unwrap()
    }
}
