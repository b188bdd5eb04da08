//! Accepting connections through passing failures.

use std::time::Duration;

use crate::runtime::{self, Listener, Socket};

/// A failure such as a lack of descriptors would otherwise repeat at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub async fn accept(listener: &Listener) -> Socket {
    loop {
        match listener.accept().await {
            Ok(socket) => return socket,
            Err(error) => tracing::warn!("cannot accept a connection: {error}"),
        }
        runtime::sleep(PAUSE_AFTER_FAILURE).await;
    }
}
