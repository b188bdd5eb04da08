//! A record as one line of JSON, which `consume` writes and `produce` reads.
//!
//! Bytes are a string if they are UTF-8, and otherwise `{"base64": "..."}`.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::Error;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::record::WholeRecord;

pub struct Field<'a>(pub Cow<'a, [u8]>);

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(&self.0) {
            return serializer.serialize_str(text);
        }
        let mut object = serializer.serialize_map(Some(1))?;
        object.serialize_entry("base64", &STANDARD.encode(&self.0))?;
        object.end()
    }
}

impl<'de> Deserialize<'de> for Field<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a string, or an object with the field base64")]
        enum Written {
            Text(String),
            Binary { base64: String },
        }
        let bytes = match Written::deserialize(deserializer)? {
            Written::Text(text) => text.into_bytes(),
            Written::Binary { base64 } => STANDARD.decode(base64).map_err(D::Error::custom)?,
        };
        Ok(Self(bytes.into()))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header<'a> {
    pub key: Field<'a>,
    pub value: Option<Field<'a>>,
}

/// Only the key, the value and the headers are produced.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JsonRecord<'a> {
    topic: Option<Cow<'a, str>>,
    partition: Option<i32>,
    offset: Option<i64>,
    timestamp: Option<i64>,
    pub key: Option<Field<'a>>,
    /// It must be there, so that a slip makes no tombstone.
    #[serde(deserialize_with = "Option::deserialize")]
    pub value: Option<Field<'a>>,
    #[serde(default)]
    pub headers: Vec<Header<'a>>,
}

impl<'a> JsonRecord<'a> {
    pub fn of(topic: &'a str, partition: i32, record: &WholeRecord<'a>) -> Self {
        let field = |bytes: &'a [u8]| Field(bytes.into());
        let header =
            |(key, value): (_, Option<_>)| Header { key: field(key), value: value.map(field) };
        Self {
            topic: Some(topic.into()),
            partition: Some(partition),
            offset: Some(record.offset.0),
            timestamp: Some(record.timestamp),
            key: record.key.map(field),
            value: record.value.map(field),
            headers: record.headers().map(header).collect(),
        }
    }
}
