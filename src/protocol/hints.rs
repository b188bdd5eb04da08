//! Telling a client that asked the wrong broker which one leads (KIP-951).

use super::wire::Writer;
use crate::types::{LeaderEpoch, NodeId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CurrentLeader {
    pub id: NodeId,
    pub epoch: LeaderEpoch,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaderEndpoint {
    pub id: NodeId,
    pub host: String,
    pub port: u16,
    pub rack: Option<String>,
}

impl CurrentLeader {
    /// Writes it as one tagged field.
    pub(super) fn write(self, tag: usize, writer: &mut Writer) {
        writer.tagged_field(tag, |writer| {
            writer.i32(self.id.0);
            writer.i32(self.epoch.0);
            writer.no_tagged_fields();
        });
    }
}

/// The tagged fields that end a Produce or a Fetch response.
pub(super) fn write_endpoints(endpoints: &[LeaderEndpoint], writer: &mut Writer) {
    if endpoints.is_empty() {
        return writer.no_tagged_fields();
    }
    writer.varint(1);
    writer.tagged_field(0, |writer| writer.array(endpoints, write_endpoint));
}

pub(super) fn write_endpoint(writer: &mut Writer, endpoint: &LeaderEndpoint) {
    writer.i32(endpoint.id.0);
    writer.string(Some(&endpoint.host));
    writer.i32(endpoint.port.into());
    writer.string(endpoint.rack.as_deref());
    writer.no_tagged_fields();
}
