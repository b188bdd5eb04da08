//! How the fields of a record are laid out: big-endian numbers, and a 32-bit count before whatever
//! varies in length.

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use super::{Broker, DecodeError, Endpoint, Partition};
use crate::config::Settings;
use crate::types::{
    BrokerEpoch, LeaderEpoch, NodeId, PartitionEpoch, PartitionId, ProducerId, TopicId,
};

pub(crate) trait Field: Sized {
    fn put(&self, output: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Result<Self, DecodeError>;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Field for $number {
            fn put(&self, output: &mut Vec<u8>) {
                output.put_slice(&self.to_be_bytes());
            }

            fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
                let mut bytes = [0; size_of::<Self>()];
                input.try_copy_to_slice(&mut bytes).map_err(|_| DecodeError::CutShort)?;
                Ok(Self::from_be_bytes(bytes))
            }
        }
    )*};
}

/// Lays out each struct as the listed fields, in that order.
macro_rules! structs {
    ($($name:ident { $($field:tt),* })*) => {$(
        impl $crate::metadata::Field for $name {
            fn put(&self, output: &mut Vec<u8>) {
                $($crate::metadata::Field::put(&self.$field, output);)*
            }

            fn take(input: &mut &[u8]) -> Result<Self, $crate::metadata::DecodeError> {
                Ok(Self { $($field: $crate::metadata::Field::take(input)?),* })
            }
        }
    )*};
}

/// Declares an enum that is laid out as its variant's kind, version and fields.
macro_rules! versioned {
    (
        $(#[$attribute:meta])*
        pub enum $enum:ident {
            $($(#[$doc:meta])* ($kind:literal, $version:literal) $name:ident $({ $($field:ident: $type:ty),* })?)*
        }
    ) => {
        $(#[$attribute])*
        pub enum $enum {
            $($(#[$doc])* $name $({ $($field: $type),* })?,)*
        }

        impl $crate::metadata::Field for $enum {
            fn put(&self, output: &mut Vec<u8>) {
                match self {
                    $(Self::$name $({ $($field),* })? => {
                        output.extend([$kind, $version]);
                        $($($crate::metadata::Field::put($field, output);)*)?
                    })*
                }
            }

            fn take(input: &mut &[u8]) -> Result<Self, $crate::metadata::DecodeError> {
                use $crate::metadata::{DecodeError, Field};
                match Field::take(input)? {
                    $(($kind, $version) => Ok(Self::$name $({ $($field: Field::take(input)?),* })?),)*
                    (kind, version) => Err(DecodeError::Unknown { kind, version }),
                }
            }
        }
    };
}

pub(crate) use {structs, versioned};

numbers!(u8, u16, i16, u32, i32, u64, i64, u128, f64);

// These lists are the format on disk. A new field needs a new version of the record that holds it.
structs! {
    NodeId { 0 }
    BrokerEpoch { 0 }
    LeaderEpoch { 0 }
    PartitionEpoch { 0 }
    ProducerId { 0 }
    TopicId { 0 }
    PartitionId { topic, index }
    Endpoint { listener, host, port }
    Broker {
        id, epoch, raft_id, run_id, fenced, fencings, shutting_down, rack, endpoints,
                min_insync_replicas, max_replicas, is_low_on_room

    }
    Partition {
        leader, leader_epoch, partition_epoch, replicas, isr, eligible, last_known, offline,
        adding, removing, placement, is_balancing
    }
}

impl Field for bool {
    fn put(&self, output: &mut Vec<u8>) {
        u8::from(*self).put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(u8::take(input)? != 0)
    }
}

impl<First: Field, Second: Field> Field for (First, Second) {
    fn put(&self, output: &mut Vec<u8>) {
        self.0.put(output);
        self.1.put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok((First::take(input)?, Second::take(input)?))
    }
}

fn put_count(count: usize, output: &mut Vec<u8>) {
    u32::try_from(count).expect("the metadata is limited to far less than 4 GiB").put(output);
}

impl Field for Uuid {
    fn put(&self, output: &mut Vec<u8>) {
        self.as_u128().put(output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        u128::take(input).map(Self::from_u128)
    }
}

fn put_bytes(bytes: &[u8], output: &mut Vec<u8>) {
    put_count(bytes.len(), output);
    output.put_slice(bytes);
}

fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let length = u32::take(input)? as usize;
    input.split_off(..length).ok_or(DecodeError::CutShort)
}

impl Field for Bytes {
    fn put(&self, output: &mut Vec<u8>) {
        put_bytes(self, output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        take_bytes(input).map(Self::copy_from_slice)
    }
}

impl Field for String {
    fn put(&self, output: &mut Vec<u8>) {
        put_bytes(self.as_bytes(), output);
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        Ok(str::from_utf8(take_bytes(input)?)?.to_owned())
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, output: &mut Vec<u8>) {
        self.is_some().put(output);
        self.iter().for_each(|value| value.put(output));
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        bool::take(input)?.then(|| T::take(input)).transpose()
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, output: &mut Vec<u8>) {
        put_count(self.len(), output);
        self.iter().for_each(|item| item.put(output));
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        (0..u32::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl Field for Settings {
    fn put(&self, output: &mut Vec<u8>) {
        put_count(self.len(), output);
        for (name, value) in self {
            name.put(output);
            value.put(output);
        }
    }

    fn take(input: &mut &[u8]) -> Result<Self, DecodeError> {
        (0..u32::take(input)?).map(|_| Ok((String::take(input)?, String::take(input)?))).collect()
    }
}
