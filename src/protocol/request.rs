//! A request whose header has been read, and the way to its body and its reply.

use bytes::{Buf, Bytes};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::bounded::BoundedBody;
use super::wire::{Reader, Writer};
use super::{Api, BadRequest};
use crate::types::limits::{MAX_REQUEST_ARRAY_ELEMENTS, MAX_REQUEST_FIELDS};

#[derive(Clone)]
#[cfg_attr(test, derive(Debug))]
pub struct Request {
    pub api: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    pub client_id: Option<StrBytes>,
    pub body: Bytes,
    /// What its reply will tell, if it is a Produce or a Fetch.
    pub throttle_time_ms: i32,
}

crate::types::opaque_debug!(Request);

impl Request {
    /// Reads a frame that has lost its size prefix. An ApiVersions request passes at any version,
    /// because its reply is how a client learns which versions to use.
    pub fn parse(mut frame: Bytes) -> Result<Self, BadRequest> {
        use BadRequest::MalformedHeader;

        // The client id keeps its 16-bit length in flexible headers.
        let mut reader = Reader::new(&frame, false);
        let served = Api::find(reader.i16().map_err(MalformedHeader)?)?;
        let (api, version) = (served.key, reader.i16().map_err(MalformedHeader)?);
        if !served.served.contains(&version) && api != ApiKey::ApiVersions {
            return Err(BadRequest::UnsupportedVersion { api, version });
        }
        let correlation_id = reader.i32().map_err(MalformedHeader)?;
        let client_id = reader.string().map_err(MalformedHeader)?;
        reader.flexible = api.request_header_version(version) >= 2;
        reader.skip_tagged_fields().map_err(MalformedHeader)?;
        frame.advance(frame.len() - reader.remaining());
        Ok(Self { api, version, correlation_id, client_id, body: frame, throttle_time_ms: 0 })
    }

    /// False only for an ApiVersions request, whose body must then be left unread.
    pub fn version_is_served(&self) -> bool {
        Api::find(self.api as i16).is_ok_and(|api| api.served.contains(&self.version))
    }

    /// Decodes the body in bounded memory. Its strings are slices of the frame.
    pub fn decode<T: Decodable>(&self) -> Result<T, BadRequest> {
        let mut body = BoundedBody::new(self.body.clone());
        T::decode(&mut body, self.version).map_err(|error| {
            if body.has_too_many_fields() {
                self.too_many(MAX_REQUEST_FIELDS, "fields")
            } else if body.hides_bytes() && error.to_string().contains("Array length (") {
                self.too_many(MAX_REQUEST_ARRAY_ELEMENTS, "elements in one array")
            } else {
                self.malformed(error.to_string().trim_end())
            }
        })
    }

    /// The whole frame of the reply: in the layout of v0 if the version is not served.
    pub fn encode(&self, response: &impl Encodable) -> Result<Bytes, BadRequest> {
        let version = if self.version_is_served() { self.version } else { 0 };
        let unencodable = |error: anyhow::Error| self.unencodable(&error.to_string());
        let body_bytes = response.compute_size(version).map_err(unencodable)?;
        let mut writer = self.start_response(body_bytes);
        response.encode(&mut writer.buffer, version).map_err(unencodable)?;
        self.finish_response(writer, 0)
    }

    pub(super) fn start_response(&self, body_capacity: usize) -> Writer {
        let flexible = self.api.response_header_version(self.version) >= 1;
        Writer::new(self.correlation_id, flexible, body_capacity)
    }

    pub(super) fn finish_response(
        &self,
        writer: Writer,
        spliced_bytes: usize,
    ) -> Result<Bytes, BadRequest> {
        writer.finish(spliced_bytes).ok_or_else(|| self.unencodable("it exceeds 2 GiB"))
    }

    pub(super) fn malformed(&self, reason: &str) -> BadRequest {
        BadRequest::Malformed { api: self.api, version: self.version, reason: reason.to_owned() }
    }

    pub(super) fn too_many(&self, limit: usize, items: &'static str) -> BadRequest {
        BadRequest::TooManyItems { api: self.api, limit, items }
    }

    fn unencodable(&self, reason: &str) -> BadRequest {
        BadRequest::Unencodable { api: self.api, version: self.version, reason: reason.to_owned() }
    }
}
