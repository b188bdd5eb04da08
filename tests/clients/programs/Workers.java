import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Hosts share consumers of the Java client. The harness's {@code shares/workers.rs} has the dialogue.
 *
 * <pre>
 * Workers ADDRESS
 * </pre>
 */
public final class Workers extends Thread {
    private static final PrintStream REPORTS = new PrintStream(new FileOutputStream(FileDescriptor.out));
    private static final Duration POLL = Duration.ofMillis(500);

    private final BlockingQueue<List<String>> orders = new LinkedBlockingQueue<>();
    private final List<ConsumerRecord<String, String>> held = new ArrayList<>();
    private final String address;
    private KafkaShareConsumer<String, String> consumer;
    private boolean hadRecords = true;

    public static void main(String[] arguments) throws IOException {
        System.setOut(System.err);
        var workers = new HashMap<String, Workers>();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            var words = List.of(line.split(" "));
            if (words.get(1).equals("join")) {
                workers.put(words.get(0), new Workers(words.get(0), arguments[0]));
                workers.get(words.get(0)).start();
            }
            workers.get(words.get(0)).orders.add(words.subList(1, words.size()));
        }
        System.exit(0);
    }

    private Workers(String name, String address) {
        super(name);
        this.address = address;
    }

    @Override
    public void run() {
        try {
            while (true) {
                var order = orders.take();
                var words = order.subList(1, order.size());
                switch (order.get(0)) {
                    case "join" -> subscribe(words.get(0), words.subList(1, words.size()));
                    case "take" -> take();
                    case "answer" -> answer(words);
                    case "work" -> work();
                    default -> {
                        consumer.close();
                        report("done");
                        return;
                    }
                }
            }
        } catch (RuntimeException | InterruptedException failure) {
            report("failed " + failure + " " + failure.getCause());
        }
    }

    private void subscribe(String topic, List<String> words) {
        Map<String, Object> settings = new HashMap<>(Map.of(
                "bootstrap.servers", address,
                "client.id", getName(),
                "share.acknowledgement.mode", "explicit"));
        words.stream().map(word -> word.split("=")).forEach(pair -> settings.put(pair[0], pair[1]));
        consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.setAcknowledgementCommitCallback((partitions, error) -> {
            String outcome = error == null ? "confirmed " : "unconfirmed ";
            partitions.values().forEach(offsets -> offsets.forEach(offset -> report(outcome + offset)));
        });
        consumer.subscribe(List.of(topic));
    }

    private void take() {
        do {
            poll();
        } while (held.isEmpty());
        report("done");
    }

    private void answer(List<String> verdicts) {
        for (int index = 0; index < held.size(); index++) {
            acknowledge(held.get(index), verdicts.get(index));
        }
        var errors = consumer.commitSync().values().stream().flatMap(Optional::stream);
        report("done " + errors.map(error -> error.getClass().getSimpleName()).findAny().orElse(""));
    }

    /** Half of the verdicts go in a ShareAcknowledge, and the others with the next ShareFetch. */
    private void work() {
        while (orders.isEmpty()) {
            poll();
            held.forEach(record -> acknowledge(record, record.value().equals("poison") ? "release" : "accept"));
            if (!held.isEmpty() && ThreadLocalRandom.current().nextBoolean()) {
                consumer.commitSync();
            }
        }
    }

    private void poll() {
        if (hadRecords) {
            report("polling");
        }
        held.clear();
        for (var record : consumer.poll(POLL)) {
            held.add(record);
            report("got " + record.offset() + " " + record.deliveryCount().orElseThrow() + " " + record.value());
        }
        hadRecords = !held.isEmpty();
    }

    private void acknowledge(ConsumerRecord<String, String> record, String verdict) {
        report("answering " + record.offset() + " " + verdict);
        consumer.acknowledge(record, AcknowledgeType.valueOf(verdict.toUpperCase(Locale.ROOT)));
    }

    private void report(String words) {
        REPORTS.writeBytes((getName() + " " + words.replace('\n', ' ') + "\n").getBytes(StandardCharsets.UTF_8));
    }
}
