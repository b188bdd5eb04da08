//! Steps that the scenarios of transactions share.

use harness::Transactor;
use kafka_protocol::ResponseError;

use super::Session;

impl Session {
    /// Waits until every partition of `__transaction_state` is loaded.
    pub fn start_transaction_coordinator(&mut self) {
        self.create_internal("__transaction_state");
        self.side().producer_id().unwrap();
        // Their hashes are consecutive.
        for id in ["a", "b", "c"] {
            let not_found = ResponseError::TransactionalIdNotFound.code();
            Transactor::named(id)
                .await_state(self.side(), |it| it.error_code == not_found)
                .unwrap();
        }
    }

    /// Compares the reply to a new instance's InitProducerId.
    pub fn transactor(&mut self, id: &str) -> Transactor {
        let newcomer = Transactor::named(id);
        let reply = self.ask(&format!("starting {id}"), &newcomer.init());
        newcomer.at(reply.producer_id.0, reply.producer_epoch)
    }

    /// Compares the reply to EndTxn, and waits for the markers. Returns the producer as it goes on.
    pub fn end(
        &mut self,
        version: i16,
        label: &str,
        producer: &Transactor,
        commit: bool,
    ) -> Transactor {
        let verb = if commit { "commit" } else { "abort" };
        let reply = self.ask_at(version, &format!("{verb}: {label}"), &producer.end(commit));
        self.await_markers(producer);
        match reply.producer_id.0 {
            -1 => producer.clone(),
            id => producer.at(id, reply.producer_epoch),
        }
    }

    pub fn await_markers(&mut self, producer: &Transactor) {
        let is_settled = |state: &str| !state.starts_with("Prepare");
        producer.await_state(self.side(), |it| is_settled(&it.transaction_state)).unwrap();
    }

    /// Compares the coordinator's description.
    pub fn describe(&mut self, label: &str, producer: &Transactor) {
        self.ask(label, &producer.describe());
    }
}
