"""Sends or follows numbered records with confluent-kafka until its input closes.

payments.py send ADDRESS TOPIC PARTITIONS PAYER RECORDS_PER_SECOND VALUE_BYTES [NAME=VALUE]...
payments.py update ADDRESS TOPIC PARTITIONS RECORDS_PER_SECOND [NAME=VALUE]...
payments.py follow ADDRESS TOPIC PARTITIONS [NAME=VALUE]...

Prints a line for each record that is acknowledged or delivered.
"""

import functools
import random
import select
import sys
import time

from confluent_kafka import Consumer, Producer, TopicPartition

LONGEST_RUN_SECONDS = 25 * 3600
PAUSE_SECONDS = 0.025
KEYS_IN_USE = 100
RECORDS_PER_NEW_KEY = 20
DELETED_SHARE = 0.1
KEYS_PER_KEPT_KEY = 50


def seconds_until_input_closes():
    start = time.monotonic()
    while not select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]:
        sys.stdout.flush()
        if (elapsed := time.monotonic() - start) > LONGEST_RUN_SECONDS:
            return
        yield elapsed


def report(error, message, name=None):
    if error is not None:
        print("a record has failed for good:", error)
    else:
        name = name or message.value().decode().rstrip()
        print(message.partition(), message.offset(), message.timestamp()[1], name)


def parse(settings):
    return dict(setting.split("=") for setting in settings)


def produce(address, topic, partitions, records_per_second, settings, record_for):
    producer = Producer(
        {"bootstrap.servers": address, "enable.idempotence": True, "on_delivery": report}
        | parse(settings)
    )
    count = 0
    for elapsed in seconds_until_input_closes():
        while count < elapsed * int(records_per_second):
            number, partition = divmod(count, int(partitions))
            producer.produce(topic, partition=partition, **record_for(number))
            count += 1
        producer.poll(0)
    producer.flush()


def send(address, topic, partitions, payer, records_per_second, value_bytes, *settings):
    def payment(number):
        return {"value": f"{payer} {number}".ljust(int(value_bytes))}

    produce(address, topic, partitions, records_per_second, settings, payment)


def update(address, topic, partitions, records_per_second, *settings):
    """Keys fall out of use, so that no later record covers up a wrong one. Most are then deleted."""
    draw = random.Random(0)

    def change(number):
        key, turn = divmod(number, RECORDS_PER_NEW_KEY)
        if turn == 0:
            is_deleted = key % KEYS_PER_KEPT_KEY != 0
        else:
            key += draw.randint(1, KEYS_IN_USE)
            is_deleted = draw.random() < DELETED_SHARE
        name = f"{'-' if is_deleted else '+'}{key} {number}"
        return {
            "key": str(key),
            "value": None if is_deleted else str(number),
            "on_delivery": functools.partial(report, name=name),
        }

    produce(address, topic, partitions, records_per_second, settings, change)


def follow(address, topic, partitions, *settings):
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
        | parse(settings)
    )
    consumer.assign([TopicPartition(topic, partition, 0) for partition in range(int(partitions))])
    for _ in seconds_until_input_closes():
        for message in consumer.consume(1000, 0):
            report(message.error(), message)
    consumer.close()


if __name__ == "__main__":
    {"send": send, "update": update, "follow": follow}[sys.argv[1]](*sys.argv[2:])
