import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.clients.consumer.StickyAssignor;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.GroupIdNotFoundException;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.errors.StaleMemberEpochException;
import org.apache.kafka.common.errors.UnknownMemberIdException;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Hosts group members of the Java client. The harness's {@code groups/members.rs} has the dialogue.
 *
 * <pre>
 * Members ADDRESS
 * </pre>
 */
public final class Members extends Thread implements ConsumerRebalanceListener {
    private static final FileOutputStream REPORTS = new FileOutputStream(FileDescriptor.out);
    private static final Duration POLL = Duration.ofMillis(100);
    private static final Map<String, Class<?>> ASSIGNORS = Map.of(
            "range", RangeAssignor.class,
            "roundrobin", RoundRobinAssignor.class,
            "sticky", StickyAssignor.class,
            "cooperative-sticky", CooperativeStickyAssignor.class);

    private final String subscription;
    private final Map<String, Object> settings;
    private final Map<TopicPartition, OffsetAndMetadata> positions = new HashMap<>();
    private KafkaConsumer<String, String> consumer;
    private boolean hasJoined;
    private boolean hasUncommitted;
    private volatile boolean isLeaving;

    public static void main(String[] arguments) throws IOException {
        // The client's own log would go to standard output too.
        System.setOut(System.err);
        var members = new HashMap<String, Members>();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            var words = List.of(line.split(" "));
            String name = words.get(1);
            if (words.get(0).equals("join")) {
                var settings = settings(arguments[0], name, words.subList(3, words.size()));
                members.put(name, new Members(name, words.get(2), settings));
                members.get(name).start();
            } else {
                members.remove(name).isLeaving = true;
            }
        }
        System.exit(0);
    }

    private static Map<String, Object> settings(String address, String name, List<String> words) {
        Map<String, Object> settings = new HashMap<>(Map.of(
                "bootstrap.servers", address,
                "client.id", name,
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "fetch.max.wait.ms", 100));
        words.forEach(word -> settings.put(word.split("=")[0], word.split("=")[1]));
        Object assignor = settings.remove("assignor");
        if (settings.get("group.protocol").equals("consumer")) {
            settings.put("group.remote.assignor", assignor);
        } else {
            settings.put("partition.assignment.strategy", List.of(ASSIGNORS.get(assignor)));
            settings.put("heartbeat.interval.ms", 100);
        }
        return settings;
    }

    private Members(String name, String subscription, Map<String, Object> settings) {
        super(name);
        this.subscription = subscription;
        this.settings = settings;
    }

    @Override
    public void run() {
        try {
            while (!isLeaving) {
                consume();
            }
        } catch (RuntimeException failure) {
            report("failed " + failure + " " + failure.getCause());
            return;
        }
        report("left");
    }

    private void consume() {
        hasJoined = false;
        try (var opened = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer = opened;
            if (subscription.startsWith("^")) {
                consumer.subscribe(new SubscriptionPattern(subscription), this);
            } else {
                consumer.subscribe(List.of(subscription.split(",")), this);
            }
            while (!isLeaving) {
                for (var record : consumer.poll(POLL)) {
                    var partition = new TopicPartition(record.topic(), record.partition());
                    report("read", partition, " " + record.offset() + " " + record.value());
                    positions.put(partition, new OffsetAndMetadata(record.offset() + 1));
                    hasUncommitted = true;
                }
                hasUncommitted = hasUncommitted && !commit();
            }
        } catch (UnknownMemberIdException | GroupIdNotFoundException eviction) {
            // A member whose session has ended learns so from an OffsetFetch, or finds its group classic again.
            if (!hasJoined) {
                throw eviction;
            }
            report("evicted");
        }
    }

    private boolean commit() {
        positions.forEach((partition, position) -> report("committing", partition, " " + position.offset()));
        try {
            consumer.commitSync(positions);
        } catch (CommitFailedException | RebalanceInProgressException | RetriableException
                | StaleMemberEpochException refusal) {
            return false;
        }
        positions.keySet().forEach(partition -> report("committed", partition, ""));
        return true;
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        hasJoined = true;
        partitions.forEach(partition -> report("assigned", partition, ""));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        commit();
        onPartitionsLost(partitions);
    }

    @Override
    public void onPartitionsLost(Collection<TopicPartition> partitions) {
        partitions.forEach(partition -> report("released", partition, ""));
        positions.keySet().removeAll(partitions);
    }

    private void report(String verb, TopicPartition partition, String more) {
        report(verb + " " + partition.topic() + " " + partition.partition() + more);
    }

    private void report(String words) {
        try {
            REPORTS.write((getName() + " " + words.replace('\n', ' ') + "\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }
}
