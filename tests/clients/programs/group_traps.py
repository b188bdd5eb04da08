"""Ways round two bugs of librdkafka's group members, which docs/groups.md describes."""

from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, TopicPartition

COORDINATOR_MOVED = (KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_NOT_AVAILABLE)
LOOK_UP_SECONDS = 2


def subscribe_again_if_stuck(consumer, error, subscribe):
    """After an OffsetFetch that finds the coordinator moved, the library starts no fetcher until
    it is assigned the partitions again (its bug 5586). Returns whether `error` is of that kind.
    """
    if is_stuck := error.code() in COORDINATOR_MOVED:
        consumer.unsubscribe()
        subscribe()
    return is_stuck


def assign_without_reset(consumer, settings, partitions):
    """Starts the partitions that have no commit at offset 0, so that the library sends no
    ListOffsets, whose reply would restart a partition that has been revoked meanwhile.
    """
    starts = {(it.topic, it.partition): it for it in partitions}
    # A coordinator that does not answer is left to the library, which has a look-up of its own.
    with suppress(KafkaException):
        for it in consumer.committed(partitions, timeout=LOOK_UP_SECONDS) if partitions else []:
            if it.error is None and it.offset < 0:
                starts[it.topic, it.partition] = TopicPartition(it.topic, it.partition, 0)
    is_incremental = (
        settings.get("group.protocol") == "consumer"
        or settings.get("partition.assignment.strategy") == "cooperative-sticky"
    )
    (consumer.incremental_assign if is_incremental else consumer.assign)(list(starts.values()))
