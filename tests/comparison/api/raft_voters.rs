use harness::requests::text;
use kafka_protocol::messages::add_raft_voter_request::Listener;
use kafka_protocol::messages::{
    AddRaftVoterRequest, MetadataRequest, RemoveRaftVoterRequest, UnregisterControllerRequest,
};
use uuid::Uuid;

use crate::suite::Session;

crate::scenarios![additions_and_removals, unregistering];

fn additions_and_removals(session: &mut Session) {
    let ours = session.ask("the cluster id", &MetadataRequest::default()).cluster_id;
    let listener =
        Listener::default().with_name(text("CONTROLLER")).with_host(text("127.0.0.1")).with_port(1);
    let directory = Uuid::from_u128(0xdead);
    for (label, cluster, node, directory) in [
        ("another cluster", Some(text("another")), 2, directory),
        ("a negative id", ours.clone(), -1, directory),
        ("no directory", ours.clone(), 2, Uuid::nil()),
        ("well formed, the voter", ours.clone(), 1, directory),
        ("well formed, a stranger", ours, 2, directory),
        ("well formed, no cluster", None, 2, directory),
    ] {
        let addition = AddRaftVoterRequest::default()
            .with_cluster_id(cluster.clone())
            .with_timeout_ms(30_000)
            .with_voter_id(node)
            .with_voter_directory_id(directory)
            .with_listeners(vec![listener.clone()]);
        session.ask_at_each(label, &addition);
        let removal = RemoveRaftVoterRequest::default()
            .with_cluster_id(cluster)
            .with_voter_id(node)
            .with_voter_directory_id(directory);
        session.ask_at_each(label, &removal);
    }
}

fn unregistering(session: &mut Session) {
    for id in [2, -1, 1] {
        let request = UnregisterControllerRequest::default().with_controller_id(id);
        session.ask_at_each(&format!("controller {id}"), &request);
    }
}
