//! ListOffsets v0, which `kafka-protocol` lacks because Kafka 4 has dropped it. Burrow up to 1.9.3
//! knows no other version.
//!
//! It is read into, and written from, the messages of later versions.

use anyhow::{Result, ensure};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse, TopicName};
use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use super::Writer;

pub struct OldestListOffsetsRequest(pub ListOffsetsRequest);

pub struct OldestListOffsetsResponse(pub ListOffsetsResponse);

impl Decodable for OldestListOffsetsRequest {
    fn decode<B: ByteBuf>(body: &mut B, _: i16) -> Result<Self> {
        let request = ListOffsetsRequest::default().with_replica_id(body.try_get_i32()?.into());
        let topics = array(body, |body| {
            let name_bytes = usize::try_from(body.try_get_i16()?)?;
            let name = TopicName(StrBytes::from_utf8(body.try_get_bytes(name_bytes)?)?);
            let partitions = array(body, |body| {
                let partition = ListOffsetsPartition::default()
                    .with_partition_index(body.try_get_i32()?)
                    .with_timestamp(body.try_get_i64()?);
                let _most_offsets_wanted = body.try_get_i32()?;
                Ok(partition)
            })?;
            Ok(ListOffsetsTopic::default().with_name(name).with_partitions(partitions))
        })?;
        Ok(Self(request.with_topics(topics)))
    }
}

fn array<B: ByteBuf, T>(body: &mut B, item: impl Fn(&mut B) -> Result<T>) -> Result<Vec<T>> {
    let length = usize::try_from(body.try_get_i32()?)?;
    ensure!(length <= body.remaining(), "Array length ({length}) is more than there are bytes");
    (0..length).map(|_| item(body)).collect()
}

impl OldestListOffsetsResponse {
    fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        writer.array(&self.0.topics, |writer, topic| {
            writer.string(Some(&topic.name));
            writer.array(&topic.partitions, |writer, partition| {
                writer.i32(partition.partition_index);
                writer.i16(partition.error_code);
                writer.array((partition.error_code == 0).then_some(partition.offset), Writer::i64);
            });
        });
        writer.buffer
    }
}

impl Encodable for OldestListOffsetsResponse {
    fn encode<B: ByteBufMut>(&self, buffer: &mut B, _: i16) -> Result<()> {
        buffer.put_slice(&self.to_bytes());
        Ok(())
    }

    fn compute_size(&self, _: i16) -> Result<usize> {
        Ok(self.to_bytes().len())
    }
}
