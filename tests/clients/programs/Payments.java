import java.io.IOException;
import java.io.PrintStream;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Sends numbered records with the Java client until its input closes, and prints a line for each.
 *
 * <pre>
 * Payments ADDRESS TOPIC PARTITIONS PAYER RECORDS_PER_SECOND VALUE_BYTES [NAME=VALUE]...
 * </pre>
 */
public final class Payments {
    private static final Duration LONGEST_RUN = Duration.ofHours(1);

    public static void main(String[] words) throws InterruptedException {
        // The client's own log would go to standard output too.
        PrintStream receipts = System.out;
        System.setOut(System.err);

        String topic = words[1];
        int partitions = Integer.parseInt(words[2]);
        long intervalNanos = TimeUnit.SECONDS.toNanos(1) / Long.parseLong(words[4]);
        String padding = " ".repeat(Integer.parseInt(words[5]));
        Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", words[0]));
        for (String setting : List.of(words).subList(6, words.length)) {
            settings.put(setting.split("=")[0], setting.split("=")[1]);
        }

        var inputClosed = CompletableFuture.runAsync(Payments::awaitInput);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.partitionsFor(topic);
            long start = System.nanoTime();
            for (long count = 0; !inputClosed.isDone() && count * intervalNanos < LONGEST_RUN.toNanos(); count++) {
                TimeUnit.NANOSECONDS.sleep(start + count * intervalNanos - System.nanoTime());
                String name = words[3] + " " + count / partitions;
                String value = name + padding.substring(name.length());
                producer.send(new ProducerRecord<>(topic, (int) (count % partitions), null, value), (stored, error) ->
                        receipts.println(error != null
                                ? "a send has failed for good: " + error
                                : stored.partition() + " " + stored.offset() + " " + stored.timestamp() + " " + name));
            }
        }
    }

    private static int awaitInput() {
        try {
            return System.in.read();
        } catch (IOException closed) {
            return -1;
        }
    }
}
