"""Sends its topic's name to partition 0 with confluent-kafka, and prints the first record there.

round_trip.py ADDRESS TOPIC [NAME=VALUE]...   with a transactional.id, it sends in a transaction
"""

import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition

PATIENCE_SECONDS = 180


def raise_failure(error, _message=None):
    if error is not None:
        raise KafkaException(error)


def produce(topic, settings):
    producer = Producer(settings)
    is_transactional = "transactional.id" in settings
    if is_transactional:
        producer.init_transactions(PATIENCE_SECONDS)
        producer.begin_transaction()
    producer.produce(topic, topic, partition=0, on_delivery=raise_failure)
    if producer.flush(PATIENCE_SECONDS) > 0:
        raise TimeoutError("the record was not acknowledged")
    if is_transactional:
        producer.commit_transaction(PATIENCE_SECONDS)


def consume(topic, settings):
    consumer = Consumer({**settings, "group.id": topic, "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    message = consumer.poll(PATIENCE_SECONDS)
    if message is None:
        raise TimeoutError("no record came")
    raise_failure(message.error())
    print(message.value().decode())
    consumer.close()


def main(address, topic, *pairs):
    settings = {"bootstrap.servers": address, **dict(pair.split("=", 1) for pair in pairs)}
    produce(topic, settings)
    settings.pop("transactional.id", None)
    consume(topic, {**settings, "fetch.wait.max.ms": 10})


if __name__ == "__main__":
    main(*sys.argv[1:])
