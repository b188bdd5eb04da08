"""Hosts group members of a Python library. The harness's groups/members.rs has the dialogue.

members.py confluent-kafka|kafka-python ADDRESS
"""

import logging
import os
import sys
import threading

import confluent_kafka
import kafka
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from group_traps import assign_without_reset, subscribe_again_if_stuck

POLL_MS = 100
LINGER_MS = 10
PATIENCE_MS = 180_000
# A join that was waiting when its group moved to the consumer protocol. The library joins again.
JOIN_OVERTAKEN = confluent_kafka.KafkaError.REBALANCE_IN_PROGRESS
# The fatal error of a member whose session has ended, if it was the last of the consumer protocol.
GROUP_HAS_TURNED_CLASSIC = "The group id does not exist"


class Member(threading.Thread):
    """A subclass supplies subscribe, poll and send_commit. A partition is a topic and an index."""

    poll_ms = POLL_MS

    def __init__(self, address, name, subscription, *settings):
        super().__init__(name=name, daemon=True)
        self.positions = {}
        self.held = set()
        self.is_leaving = False
        self.subscribe(address, subscription.split(","), dict(it.split("=") for it in settings))

    def report(self, *words):
        os.write(1, (" ".join(map(str, (self.name, *words))) + "\n").encode())

    def run(self):
        has_uncommitted = False
        try:
            while not self.is_leaving:
                records = self.poll(LINGER_MS if has_uncommitted else self.poll_ms)
                for partition, offset, value in records:
                    self.report("read", *partition, offset, value.decode())
                    self.positions[partition] = offset + 1
                has_uncommitted = bool(records) or (has_uncommitted and not self.commit())
            self.close()
        except (confluent_kafka.KafkaException, kafka.errors.KafkaError) as failure:
            self.report("failed", repr(failure))
        else:
            self.report("left")

    def close(self):
        self.consumer.close()

    def commit(self):
        """Returns whether all was acknowledged."""
        for partition, offset in self.positions.items():
            self.report("committing", *partition, offset)
        acknowledged = self.send_commit() if self.positions else []
        for partition in acknowledged:
            self.report("committed", *partition)
        return len(acknowledged) == len(self.positions)

    def on_partitions_assigned(self, partitions):
        for it in partitions:
            self.held.add((it.topic, it.partition))
            self.report("assigned", it.topic, it.partition)

    def on_partitions_revoked(self, partitions):
        self.commit()
        self.on_partitions_lost(partitions)

    def on_partitions_lost(self, partitions):
        """Both libraries may name partitions that the member does not hold."""
        for partition in self.held.intersection((it.topic, it.partition) for it in partitions):
            self.report("released", *partition)
            self.held.remove(partition)
            self.positions.pop(partition, None)


class ConfluentMember(Member):
    def subscribe(self, address, topics, settings):
        if settings["group.protocol"] == "consumer":
            settings["group.remote.assignor"] = settings.pop("assignor")
        else:
            settings["partition.assignment.strategy"] = settings.pop("assignor")
            settings["heartbeat.interval.ms"] = POLL_MS
        usual = {
            "bootstrap.servers": address,
            "client.id": self.name,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": POLL_MS,
        }
        self.settings, self.topics = usual | settings, topics
        self.open()

    def open(self):
        self.consumer = confluent_kafka.Consumer(self.settings)
        self.has_joined = False
        self.join_group()

    def join_group(self):
        self.consumer.subscribe(
            self.topics,
            on_assign=lambda _, partitions: self.on_partitions_assigned(partitions),
            on_revoke=lambda _, partitions: self.on_partitions_revoked(partitions),
            on_lost=lambda _, partitions: self.on_partitions_lost(partitions),
        )

    def on_partitions_assigned(self, partitions):
        self.has_joined = True
        super().on_partitions_assigned(partitions)
        assign_without_reset(self.consumer, self.settings, partitions)

    def poll(self, timeout_ms):
        if (message := self.consumer.poll(timeout_ms / 1000)) is None:
            return []
        if (error := message.error()) is None:
            return [((message.topic(), message.partition()), message.offset(), message.value())]
        if subscribe_again_if_stuck(self.consumer, error, self.join_group):
            return []
        if self.has_joined and GROUP_HAS_TURNED_CLASSIC in error.str():
            self.report("evicted")
            self.on_partitions_lost([confluent_kafka.TopicPartition(*it) for it in self.held])
            self.consumer.close()
            self.open()
        elif error.code() != JOIN_OVERTAKEN:
            raise confluent_kafka.KafkaException(error)
        return []

    def close(self):
        """A `close` that meets a rebalance can hang in the library, and every thread with it.

        So a member first unsubscribes and serves what is pending. A static one must not leave.
        """
        if "group.instance.id" not in self.settings:
            self.consumer.unsubscribe()
            is_quiet = False
            while not is_quiet:
                held = set(self.held)
                is_quiet = self.consumer.poll(POLL_MS / 1000) is None and held == self.held
        self.consumer.close()

    def send_commit(self):
        offsets = [confluent_kafka.TopicPartition(*it, at) for it, at in self.positions.items()]
        try:
            outcomes = self.consumer.commit(offsets=offsets, asynchronous=False)
        except confluent_kafka.KafkaException:
            return []
        return [(it.topic, it.partition) for it in outcomes if it.error is None]


class KafkaPythonMember(Member, kafka.ConsumerRebalanceListener):
    """A join that ends between two polls is made again, and a leader's second join is a rebalance.

    So polls are long, and a static member's first lasts until it has records.
    """

    poll_ms = 1000

    def subscribe(self, address, topics, settings):
        assignors = [
            RangePartitionAssignor,
            RoundRobinPartitionAssignor,
            StickyPartitionAssignor,
            CooperativeStickyAssignor,
        ]
        self.consumer = kafka.KafkaConsumer(
            bootstrap_servers=address,
            client_id=self.name,
            group_id=settings["group.id"],
            group_instance_id=settings.get("group.instance.id"),
            partition_assignment_strategy=[
                it for it in assignors if it.name == settings["assignor"]
            ],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            heartbeat_interval_ms=POLL_MS,
            fetch_max_wait_ms=POLL_MS,
        )
        self.consumer.subscribe(topics, listener=self)
        self.first_poll_ms = PATIENCE_MS if "group.instance.id" in settings else None

    def on_partitions_revoked(self, partitions):
        """It runs on the library's event loop, where a commit cannot wait for its reply."""
        self.on_partitions_lost(partitions)

    def poll(self, timeout_ms):
        batches = self.consumer.poll(self.first_poll_ms or timeout_ms).values()
        self.first_poll_ms = None
        return [((it.topic, it.partition), it.offset, it.value) for all in batches for it in all]

    def send_commit(self):
        offsets = {
            kafka.TopicPartition(*partition): kafka.OffsetAndMetadata(offset, "", -1)
            for partition, offset in self.positions.items()
        }
        try:
            self.consumer.commit(offsets)
        except (kafka.errors.CommitFailedError, kafka.errors.RebalanceInProgressError):
            return []
        return list(offsets)


def main(library, address):
    kind = {"confluent-kafka": ConfluentMember, "kafka-python": KafkaPythonMember}[library]
    logging.basicConfig(format="%(threadName)s: %(message)s", level=logging.ERROR)
    members = {}
    for verb, name, *words in map(str.split, sys.stdin):
        if verb == "join":
            members[name] = kind(address, name, *words)
            members[name].start()
        else:
            members.pop(name).is_leaving = True
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
