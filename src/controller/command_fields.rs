//! Pure: how the parts of commands and answers are laid out between nodes.
//!
//! A new field needs a new version of the command or answer that holds it.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::{BrokerId, CreatePartitionsRequest, CreateTopicsRequest, TopicName};
use kafka_protocol::protocol::StrBytes;

use super::brokers::{Registration, Sender};
use super::{IsrChange, Resource};
use crate::config::{Alteration, Operation};
use crate::metadata::{DecodeError, Field, Topic, structs};
use crate::protocol::ApiError;

/// For the library's structs, which can be built only from their defaults.
macro_rules! messages {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl Field for $name {
            fn put(&self, output: &mut Vec<u8>) {
                $(self.$field.put(output);)*
            }

            fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
                let mut message = Self::default();
                $(message.$field = Field::take(input)?;)*
                Ok(message)
            }
        }
    )*};
}

/// For enums whose variants hold one value or none.
macro_rules! choices {
    ($($name:ident { $($kind:literal $variant:ident $(($value:ident))?),* })*) => {$(
        impl Field for $name {
            fn put(&self, output: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($value))? => {
                        output.push($kind);
                        $($value.put(output);)?
                    })*
                }
            }

            fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
                match u8::take(input)? {
                    $($kind => {
                        $(let $value = Field::take(input)?;)?
                        Ok(Self::$variant $(($value))?)
                    })*
                    kind => Err(DecodeError::Unknown { kind, version: 0 }),
                }
            }
        }
    )*};
}

structs! {
    BrokerId { 0 }
    TopicName { 0 }
    ApiError { code, message }
    Sender { id, epoch }
    Registration {
        id, raft_id, run_id, rack, endpoints, min_insync_replicas, max_replicas, may_have_lost_data,
        offline, lost
    }
    IsrChange { partition, leader_epoch, partition_epoch, isr }
}

messages! {
    CreateTopicsRequest { topics, validate_only }
    CreatableTopic { name, num_partitions, replication_factor, assignments, configs }
    CreatableReplicaAssignment { partition_index, broker_ids }
    CreatableTopicConfig { name, value }
    CreatePartitionsRequest { topics, validate_only }
    CreatePartitionsTopic { name, count, assignments }
    CreatePartitionsAssignment { broker_ids }
}

choices! {
    Resource { 0 Topic(name), 1 Broker(id), 2 Cluster, 3 Group(id) }
    Alteration { 0 Replace(settings), 1 Incremental(operations) }
    Operation { 0 Set(value), 1 Delete, 2 Append(added), 3 Subtract(removed) }
}

impl Field for () {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(())
    }
}

impl Field for StrBytes {
    fn put(&self, output: &mut Vec<u8>) {
        self.clone().into_bytes().put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        String::take(input).map(Self::from)
    }
}

impl Field for ResponseError {
    fn put(&self, output: &mut Vec<u8>) {
        self.code().put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(Self::try_from_code(i16::take(input)?).unwrap_or(Self::UnknownServerError))
    }
}

impl<T: Field> Field for Result<T, ApiError> {
    fn put(&self, output: &mut Vec<u8>) {
        self.is_ok().put(output);
        match self {
            Ok(value) => value.put(output),
            Err(error) => error.put(output),
        }
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(if bool::take(input)? { Ok(T::take(input)?) } else { Err(ApiError::take(input)?) })
    }
}

impl Field for Arc<Topic> {
    fn put(&self, output: &mut Vec<u8>) {
        (self.id, self.name.to_string()).put(output);
        self.partitions.put(output);
        self.settings.put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        let (id, name): (_, String) = Field::take(input)?;
        let (partitions, settings) = Field::take(input)?;
        Ok(Self::new(Topic { id, name: name.into(), partitions, settings }))
    }
}
