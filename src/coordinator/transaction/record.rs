//! Kafka's TransactionLogKey and TransactionLogValue.

use std::sync::Arc;

use super::{Producer, Protocol, State, Transaction};
use crate::coordinator::Record;
use crate::protocol::{Malformed, Reader, Writer};
use crate::types::ProducerId;

const KEY_TYPE: i16 = 0;
/// The first with tagged fields. Kafka means to add only such fields from here on.
const VALUE_VERSION: i16 = 1;

const PREVIOUS_PRODUCER_ID_TAG: usize = 0;
const NEXT_PRODUCER_ID_TAG: usize = 1;
const PROTOCOL_TAG: usize = 2;

#[derive(Debug, PartialEq)]
pub struct TransactionRecord {
    pub(super) id: Arc<str>,
    /// `None` once the id has expired.
    pub(super) transaction: Option<Transaction>,
}

impl Record for TransactionRecord {
    fn write_key(&self, key: &mut Writer) {
        key.i16(KEY_TYPE);
        key.string(Some(&self.id));
    }

    fn write_value(&self, value: &mut Writer) {
        let Some(transaction) = &self.transaction else { return };
        value.i16(VALUE_VERSION);
        value.flexible = true;
        value.i64(transaction.producer.id.0);
        value.i16(transaction.producer.epoch);
        value.i32(transaction.timeout_ms);
        value.i8(transaction.state.number() as i8);
        match transaction.state {
            State::Empty => value.null_array(),
            _ => value.array(&transaction.partitions, |value, (topic, indexes)| {
                value.string(Some(topic));
                value.array(indexes, |value, &index| value.i32(index));
                value.no_tagged_fields();
            }),
        }
        value.i64(transaction.updated_ms);
        value.i64(transaction.started_ms);

        let ids = [
            (PREVIOUS_PRODUCER_ID_TAG, transaction.previous_producer_id),
            (NEXT_PRODUCER_ID_TAG, transaction.next_producer_id),
        ];
        let ids = ids.iter().filter(|(_, id)| *id != ProducerId::NONE);
        let has_protocol = transaction.protocol != Protocol::Older;
        value.varint(ids.clone().count() + usize::from(has_protocol));
        ids.for_each(|&(tag, id)| value.tagged_field(tag, |field| field.i64(id.0)));
        if has_protocol {
            value.tagged_field(PROTOCOL_TAG, |field| field.i16(transaction.protocol as i16));
        }
    }

    fn read(mut key: Reader, value: Option<Reader>) -> Result<Option<Self>, Malformed> {
        if key.i16()? != KEY_TYPE {
            return Ok(None);
        }
        Ok(Some(Self { id: key.owned_string()?, transaction: value.map(read_value).transpose()? }))
    }
}

fn read_value(mut value: Reader) -> Result<Transaction, Malformed> {
    if value.i16()? != VALUE_VERSION {
        return Err("a transaction's record is of a version that this release does not know");
    }
    value.flexible = true;
    let mut transaction = Transaction {
        producer: Producer::new(value.i64()?, value.i16()?),
        timeout_ms: value.i32()?,
        state: State::ALL.get(value.i8()? as usize).ok_or("a transaction's state is unknown")?.0,
        partitions: value.array(|topic| {
            let partitions = (topic.owned_string()?, topic.array(Reader::i32)?);
            topic.skip_tagged_fields().map(|()| partitions)
        })?,
        updated_ms: value.i64()?,
        started_ms: value.i64()?,
        previous_producer_id: ProducerId::NONE,
        next_producer_id: ProducerId::NONE,
        renewed_by: None,
        protocol: Protocol::Older,
    };
    value.tagged_fields(|tag, field| {
        match tag {
            PREVIOUS_PRODUCER_ID_TAG => transaction.previous_producer_id = ProducerId(field.i64()?),
            NEXT_PRODUCER_ID_TAG => transaction.next_producer_id = ProducerId(field.i64()?),
            PROTOCOL_TAG if field.i16()? >= Protocol::EpochPerTransaction as i16 => {
                transaction.protocol = Protocol::EpochPerTransaction;
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(transaction)
}
