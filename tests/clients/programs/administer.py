"""Takes a topic through its life with confluent-kafka's admin client, and prints what it sees.

administer.py ADDRESS
"""

import sys

from confluent_kafka import KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

TOPIC = "orders"
admin = AdminClient({"bootstrap.servers": sys.argv[1]})


def result(futures):
    (future,) = futures.values()
    return future.result()


def show():
    partitions = result(admin.describe_topics(TopicCollection([TOPIC]))).partitions
    settings = result(admin.describe_configs([ConfigResource("topic", TOPIC)])).values()
    dynamic = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
    own = sorted(f"{entry.name}={entry.value}" for entry in settings if entry.source == dynamic)
    print(len(partitions), "partitions,", *own)


print("brokers", *(node.id for node in admin.describe_cluster().result().nodes))
result(admin.create_topics([NewTopic(TOPIC, 2, config={"segment.ms": "60000"})]))
show()
try:
    result(admin.create_topics([NewTopic(TOPIC, 2)], validate_only=True))
except KafkaException as refusal:
    print(refusal.args[0].name())

result(admin.create_partitions([NewPartitions(TOPIC, 5)]))
change = ConfigEntry("compression.type", "zstd", incremental_operation=AlterConfigOpType.SET)
resource = ConfigResource("topic", TOPIC, incremental_configs=[change])
result(admin.incremental_alter_configs([resource]))
show()
print("end", result(admin.list_offsets({TopicPartition(TOPIC, 4): OffsetSpec.latest()})).offset)

result(admin.delete_topics([TOPIC]))
print("topics", list(admin.list_topics().topics))
