"""Moves lines of text with confluent-kafka.

lines.py produce ADDRESS TOPIC CODEC FILE...   the first file to partition 0, and so on
lines.py consume ADDRESS TOPIC PARTITIONS      prints one partition after another
"""

import sys

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

PATIENCE_SECONDS = 180


def raise_failure(error, _message):
    raise KafkaException(error)


def produce(address, topic, codec, *files):
    producer = Producer(
        {
            "bootstrap.servers": address,
            "compression.type": codec,
            "enable.idempotence": True,
            "delivery.report.only.error": True,
            "on_delivery": raise_failure,
            # No limit, so that produce() never finds the queue full.
            "queue.buffering.max.messages": 0,
        }
    )
    for partition, file in enumerate(files):
        with open(file, "rb") as lines:
            for line in lines:
                producer.produce(topic, line[:-1], partition=partition)
    if producer.flush(PATIENCE_SECONDS) > 0:
        raise TimeoutError("some records were not acknowledged")


def values_to_the_end(consumer):
    while messages := consumer.consume(1000, 0.1) or [consumer.poll(PATIENCE_SECONDS)]:
        for message in messages:
            if message is None:
                raise TimeoutError("no records came")
            if message.error() is None:
                yield message.value()
            elif message.error().code() == KafkaError._PARTITION_EOF:
                return
            else:
                raise KafkaException(message.error())


def consume(address, topic, partitions):
    consumer = Consumer(
        {
            "bootstrap.servers": address,
            # The library insists on a group id, but joins no group when partitions are assigned.
            "group.id": "unused",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "check.crcs": True,
            "fetch.queue.backoff.ms": 10,
        }
    )
    for partition in range(int(partitions)):
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
        sys.stdout.buffer.writelines(value + b"\n" for value in values_to_the_end(consumer))
    consumer.close()


if __name__ == "__main__":
    {"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:])
