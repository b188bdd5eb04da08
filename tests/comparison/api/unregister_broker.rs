use kafka_protocol::messages::UnregisterBrokerRequest;

use crate::suite::Session;

crate::scenarios![unknown_brokers];

fn unknown_brokers(session: &mut Session) {
    for id in [2, -1] {
        let request = UnregisterBrokerRequest::default().with_broker_id(id.into());
        session.ask_at_each(&format!("broker {id}"), &request);
    }
}
