//! Kafka answers COORDINATOR_NOT_AVAILABLE here too: it has one broker, and wants three replicas
//! for the topics that its coordinators need.

use harness::requests::text;
use kafka_protocol::messages::FindCoordinatorRequest;

use crate::suite::Session;

crate::scenarios![key_types];

const FIRST_BATCHED_VERSION: i16 = 4;

fn key_types(session: &mut Session) {
    let share_key = "readers:AAAAAAAAAAAAAAAAAADerQ:0";
    for version in session.versions::<FindCoordinatorRequest>() {
        for key_type in if version == 0 { 0..1 } else { -1..4 } {
            let request = FindCoordinatorRequest::default().with_key_type(key_type);
            let label = format!("key type {key_type}");
            if version < FIRST_BATCHED_VERSION {
                session.ask_at(version, &label, &request.with_key(text("payments")));
            } else {
                session.ask_at(version, &format!("{label}, no keys"), &request);
                let keys = ["payments", "", share_key, "payments"].map(text);
                session.ask_at(version, &label, &request.with_coordinator_keys(keys.into()));
            }
        }
    }
}
