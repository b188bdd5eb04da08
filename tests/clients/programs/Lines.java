import java.io.BufferedOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Moves lines of text with the Java client on its defaults.
 *
 * <pre>
 * Lines produce ADDRESS TOPIC CODEC FILE...   the first file to partition 0, and so on
 * Lines consume ADDRESS TOPIC PARTITIONS      prints one partition after another
 * </pre>
 */
public final class Lines {
    private static final Duration PATIENCE = Duration.ofMinutes(3);

    public static void main(String[] words) throws Exception {
        switch (words[0]) {
            case "produce" -> produce(words[1], words[2], words[3], List.of(words).subList(4, words.length));
            case "consume" -> consume(words[1], words[2], Integer.parseInt(words[3]));
            default -> throw new IllegalArgumentException(words[0]);
        }
    }

    private static void produce(String address, String topic, String codec, List<String> files) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "compression.type", codec);
        var failure = new AtomicReference<Exception>();
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (int partition = 0; partition < files.size(); partition++) {
                try (var lines = Files.newBufferedReader(Path.of(files.get(partition)), StandardCharsets.UTF_8)) {
                    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                        var record = new ProducerRecord<String, String>(topic, partition, null, line);
                        producer.send(record, (metadata, error) -> failure.compareAndSet(null, error));
                    }
                }
            }
        }
        if (failure.get() != null) {
            throw failure.get();
        }
    }

    private static void consume(String address, String topic, int partitions) throws IOException {
        Map<String, Object> settings = Map.of("bootstrap.servers", address);
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes);
                var output = new BufferedOutputStream(System.out, 1 << 16)) {
            for (int index = 0; index < partitions; index++) {
                var partition = new TopicPartition(topic, index);
                consumer.assign(List.of(partition));
                consumer.seekToBeginning(List.of(partition));
                long end = consumer.endOffsets(List.of(partition)).get(partition);
                while (consumer.position(partition) < end) {
                    var records = consumer.poll(PATIENCE);
                    if (records.isEmpty()) {
                        throw new IOException("no records came");
                    }
                    for (var record : records) {
                        output.write(record.value());
                        output.write('\n');
                    }
                }
            }
        }
    }
}
