"""The clients of a bank, in confluent-kafka. Each runs until its input closes.

bank.py order ADDRESS NAME TRANSACTIONAL_ID PAUSE_SECONDS
bank.py process ADDRESS NAME TRANSACTIONAL_ID [(producer|consumer).SETTING=VALUE]...
bank.py audit ADDRESS TOPIC...

Each also takes words of the form all.SETTING=VALUE.

tests/harness/src/bank/ describes what they do and what they print.
"""

import itertools
import os
import queue
import random
import sys
import threading
import time

from confluent_kafka import (
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

from group_traps import assign_without_reset, subscribe_again_if_stuck

PARTITIONS = 4
ACCOUNTS = 20
ABORTED_SHARE = 0.2
PAUSE_SECONDS = 0.1
LARGEST_BATCH = 100
LONGEST_FINISH_SECONDS = 200
QUICK_TO_RECONNECT = {"reconnect.backoff.max.ms": 300, "topic.metadata.refresh.interval.ms": 1000}
# Once a group's coordinator has left the metadata, `send_offsets_to_transaction` looks for the new
# one only when a connection opens or closes (librdkafka's bug 5511). These make sure that one does.
WRITING = QUICK_TO_RECONNECT | {
    "connections.max.idle.ms": 1500,
    "topic.metadata.refresh.interval.ms": 3000,
}
# Longer than a test waits, so that a timeout neither ends a slow transaction nor hides a stuck one.
NO_TIMEOUT = {"transaction.timeout.ms": 600_000}
READING = QUICK_TO_RECONNECT | {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "auto.offset.reset": "earliest",
    "check.crcs": True,
}

common_settings = {}
commands = queue.SimpleQueue()
input_closed = threading.Event()


def read_input():
    for line in sys.stdin:
        commands.put(line.strip())
    input_closed.set()
    commands.put("go")
    # If the test was killed, the brokers are gone too, and the library would wait for ever.
    time.sleep(LONGEST_FINISH_SECONDS)
    os._exit(1)


def report(*words):
    os.write(sys.stdout.fileno(), (" ".join(map(str, words)) + "\n").encode())


def settings_in(words, prefix):
    return dict(word.removeprefix(prefix).split("=") for word in words if word.startswith(prefix))


def name_of(message):
    return f"{message.topic()}-{message.partition()}"


def report_read(message):
    report("read", name_of(message), message.offset(), message.value().decode())


def persist(call, *arguments):
    while True:
        try:
            return call(*arguments)
        except KafkaException as exception:
            if not exception.args[0].retriable():
                raise


class Transactions:
    def __init__(self, address, name, transactional_id, settings):
        self.names = (f"{name}.{number}" for number in itertools.count())
        self.id = transactional_id
        self.stall = None
        self.producer = Producer(
            {"bootstrap.servers": address, "transactional.id": self.id, **NO_TIMEOUT}
            | WRITING
            | common_settings
            | settings
        )
        persist(self.producer.init_transactions)

    def run(self, work, *arguments):
        """Does the work in a transaction, and returns whether that was committed."""
        self.name = next(self.names)
        self.has_stalled = False
        # An order outlasts a transaction that fails before its stage.
        if not commands.empty():
            self.stall = commands.get()
        report("began", self.id, self.name)
        self.producer.begin_transaction()
        try:
            work(*arguments)
            self.reach("ending")
            if self.has_stalled or random.random() > ABORTED_SHARE:
                self.end("commit", self.producer.commit_transaction)
                return True
            # An abort waits for the timeout of a batch that is in flight and has to be retried.
            self.producer.flush()
        except KafkaException as exception:
            report("failed", self.name, exception.args[0].name(), exception.args[0].str())
        self.end("abort", self.producer.abort_transaction)
        return False

    def send(self, topic, partition, *fields):
        value = "/".join(map(str, [*fields, self.name]))

        def acknowledge(error, message):
            if error is None:
                report("acknowledged", value, message.offset())

        report("sent", value, f"{topic}-{partition}", self.name)
        self.producer.produce(topic, value, partition=partition, on_delivery=acknowledge)

    def reach(self, stage):
        if self.stall == f"stall {stage}":
            self.producer.flush()
            self.stall, self.has_stalled = None, True
            report("stalled", self.name)
            commands.get()

    def end(self, outcome, call):
        report("ending", self.name, outcome)
        persist(call)
        report("ended", self.name, outcome)


def order(address, name, transactional_id, pause_seconds):
    transactions = Transactions(address, name, transactional_id, {})
    numbers = itertools.count()

    def send_transfers():
        for number in itertools.islice(numbers, random.randint(1, 6)):
            payer, payee = random.sample(range(ACCOUNTS), 2)
            amount = random.randint(1, 1000)
            transactions.send("transfers", number % PARTITIONS, number, payer, payee, amount)

    while not input_closed.wait(float(pause_seconds)):
        transactions.run(send_transfers)


class Processor:
    def __init__(self, address, name, transactional_id, *words):
        writing, reading = settings_in(words, "producer."), settings_in(words, "consumer.")
        self.transactions = Transactions(address, name, transactional_id, writing)
        self.settings = READING | common_settings | reading
        self.consumer = Consumer({"bootstrap.servers": address, "group.id": "bank"} | self.settings)
        self.batch = []
        self.resumed = set()

    def subscribe(self):
        self.consumer.subscribe(["transfers"], on_assign=self.take_over, on_revoke=self.start_over)

    def run(self):
        self.subscribe()
        while not input_closed.is_set():
            self.gather()
            if self.batch and not self.transactions.run(self.book):
                self.rewind()
            self.batch.clear()
        self.consumer.close()

    def take_over(self, consumer, partitions):
        self.start_over(consumer, partitions)
        assign_without_reset(consumer, self.settings, partitions)

    def start_over(self, consumer, _partitions):
        # Taken now, so that offsets are committed under the generation in which they were read.
        self.membership = consumer.consumer_group_metadata()
        self.batch.clear()
        self.resumed.clear()

    def gather(self):
        # One at a time, since `consume` can return records from both sides of a rebalance.
        while len(self.batch) < LARGEST_BATCH:
            message = self.consumer.poll(0 if self.batch else PAUSE_SECONDS)
            if message is None:
                return
            if error := message.error():
                if not subscribe_again_if_stuck(self.consumer, error, self.subscribe):
                    raise KafkaException(error)
                continue
            if message.partition() not in self.resumed:
                self.resumed.add(message.partition())
                report("sought", name_of(message), message.offset())
            report_read(message)
            self.batch.append(message)

    def book(self):
        transactions = self.transactions
        transfers = [message.value().decode() for message in self.batch]
        fields = [transfer.split("/") for transfer in transfers]
        for number, payer, _, amount, _ in fields:
            transactions.send("entries", int(payer) % PARTITIONS, number, payer, f"-{amount}")
        transactions.reach("crediting")
        for number, _, payee, amount, _ in fields:
            transactions.send("entries", int(payee) % PARTITIONS, number, payee, amount)
        for transfer in transfers:
            report("processed", transactions.name, transfer)
        ends = {message.partition(): message.offset() + 1 for message in self.batch}
        offsets = [TopicPartition("transfers", *end) for end in ends.items()]
        # If the next call fails, the library drops the batches that wait for a retry and gives
        # their sequences to other records, even though the broker may have stored them.
        transactions.producer.flush()
        persist(transactions.producer.send_offsets_to_transaction, offsets, self.membership)

    def rewind(self):
        read = {message.partition() for message in self.batch}
        for committed in self.look_up([TopicPartition("transfers", index) for index in read]):
            committed.offset = max(committed.offset, 0)
            self.consumer.seek(committed)
        self.resumed -= read

    def look_up(self, partitions):
        # The library leaves it to its caller to ask again when the coordinator has moved.
        while True:
            try:
                found = self.consumer.committed(partitions, timeout=5)
                if not any(partition.error for partition in found):
                    return found
            except KafkaException as exception:
                print("no committed offsets yet:", exception, file=sys.stderr)
            input_closed.wait(PAUSE_SECONDS)


def audit(address, *topics):
    consumer = Consumer(
        {"bootstrap.servers": address, "group.id": "unused"}
        | READING
        | common_settings
        | {"enable.partition.eof": True, "auto.offset.reset": "error"}
    )
    partitions = [
        TopicPartition(topic, index, 0) for topic in topics for index in range(PARTITIONS)
    ]
    consumer.assign(partitions)
    positions = {(partition.topic, partition.partition): 0 for partition in partitions}

    def read():
        for message in consumer.consume(1000, PAUSE_SECONDS):
            error = message.error()
            if error is None:
                report_read(message)
            elif error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            positions[message.topic(), message.partition()] = message.offset() + (error is None)

    def end_of(partition):
        while True:
            try:
                return consumer.get_watermark_offsets(partition)[1]
            except KafkaException as exception:
                # The library does not follow a leader that has just moved.
                if exception.args[0].code() != KafkaError.NOT_LEADER_FOR_PARTITION:
                    raise
            read()

    while not input_closed.is_set():
        read()
    for partition in partitions:
        topic, index = partition.topic, partition.partition
        end = end_of(partition)
        while positions[topic, index] < end:
            read()
        report("finished", f"{topic}-{index}", positions[topic, index])
    consumer.close()


def main(verb, *words):
    threading.Thread(target=read_input, daemon=True).start()
    verbs = {"order": order, "process": lambda *words: Processor(*words).run(), "audit": audit}
    common_settings.update(settings_in(words, "all."))
    try:
        verbs[verb](*(word for word in words if not word.startswith("all.")))
    except KafkaException as exception:
        report("fatal", exception.args[0].name(), exception.args[0].str())
        os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
