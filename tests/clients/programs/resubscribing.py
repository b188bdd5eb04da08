"""If an OffsetFetch finds that the coordinator has moved, librdkafka starts no fetcher until it is
assigned the partitions again (its bug 5586).
"""

from confluent_kafka import KafkaError

COORDINATOR_MOVED = (KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_NOT_AVAILABLE)


def subscribe_again_if_stuck(consumer, error, subscribe):
    """Returns whether `error` is of that kind."""
    if is_stuck := error.code() in COORDINATOR_MOVED:
        consumer.unsubscribe()
        subscribe()
    return is_stuck
