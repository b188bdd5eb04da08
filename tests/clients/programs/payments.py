"""Sends or follows numbered records with confluent-kafka until its input closes.

payments.py send ADDRESS TOPIC PARTITIONS PAYER RECORDS_PER_SECOND VALUE_BYTES [NAME=VALUE]...
payments.py follow ADDRESS TOPIC PARTITIONS

Prints a line for each record that is acknowledged or delivered.
"""

import select
import sys
import time

from confluent_kafka import Consumer, Producer, TopicPartition

LONGEST_RUN_SECONDS = 3600
PAUSE_SECONDS = 0.025


def seconds_until_input_closes():
    start = time.monotonic()
    while not select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]:
        sys.stdout.flush()
        if (elapsed := time.monotonic() - start) > LONGEST_RUN_SECONDS:
            return
        yield elapsed


def report(error, message):
    if error is not None:
        print("a record has failed for good:", error)
    else:
        name = message.value().decode().rstrip()
        print(message.partition(), message.offset(), message.timestamp()[1], name)


def send(address, topic, partitions, payer, records_per_second, value_bytes, *settings):
    producer = Producer(
        {"bootstrap.servers": address, "enable.idempotence": True, "on_delivery": report}
        | dict(setting.split("=") for setting in settings)
    )
    count = 0
    for elapsed in seconds_until_input_closes():
        while count < elapsed * int(records_per_second):
            number, partition = divmod(count, int(partitions))
            value = f"{payer} {number}".ljust(int(value_bytes))
            producer.produce(topic, value, partition=partition)
            count += 1
        producer.poll(0)
    producer.flush()


def follow(address, topic, partitions):
    consumer = Consumer(
        {
            "bootstrap.servers": address,
            # The library insists on a group id, but joins no group when partitions are assigned.
            "group.id": "unused",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "check.crcs": True,
            "reconnect.backoff.max.ms": 500,
            "topic.metadata.refresh.interval.ms": 1000,
        }
    )
    consumer.assign([TopicPartition(topic, partition, 0) for partition in range(int(partitions))])
    for _ in seconds_until_input_closes():
        for message in consumer.consume(1000, 0):
            report(message.error(), message)
    consumer.close()


if __name__ == "__main__":
    {"send": send, "follow": follow}[sys.argv[1]](*sys.argv[2:])
