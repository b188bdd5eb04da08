import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * The clients of a bank, in Java. A processor runs until its input closes, and an auditor until it
 * reaches the end.
 *
 * <pre>
 * Bank process ADDRESS NAME TRANSACTIONAL_ID [(producer|consumer).SETTING=VALUE]...
 * Bank audit ADDRESS TOPIC...
 * </pre>
 *
 * tests/harness/src/bank/ describes what they do and what they print.
 */
public final class Bank implements ConsumerRebalanceListener {
    private static final int PARTITIONS = 4;
    private static final double ABORTED_SHARE = 0.2;
    private static final Duration PAUSE = Duration.ofMillis(100);
    /** Longer than a test waits, so that a timeout neither ends a slow transaction nor hides a stuck one. */
    private static final int NO_TIMEOUT_MS = 600_000;
    private static final PrintStream REPORTS = System.out;

    private final BlockingQueue<String> commands = new LinkedBlockingQueue<>();
    private final Set<TopicPartition> resumed = new HashSet<>();
    private final KafkaProducer<String, String> producer;
    private final KafkaConsumer<String, String> consumer;
    private final String name;
    private final String transactionalId;
    private volatile boolean inputClosed;
    private int begun;
    private String transaction;
    private String stall;
    private boolean hasStalled;

    public static void main(String[] words) throws InterruptedException {
        // The client's own log would go to standard output too.
        System.setOut(System.err);
        List<String> rest = List.of(words).subList(2, words.length);
        try {
            if (words[0].equals("audit")) {
                audit(words[1], rest);
            } else {
                new Bank(words[1], rest).process();
            }
        } catch (KafkaException exception) {
            exception.printStackTrace();
            report("fatal", causes(exception));
            System.exit(1);
        }
    }

    private Bank(String address, List<String> words) {
        name = words.get(0);
        transactionalId = words.get(1);
        Map<String, Object> writing = settings(address, "producer.", words);
        writing.put("transactional.id", transactionalId);
        List.of("transaction.timeout.ms", "delivery.timeout.ms", "max.block.ms")
                .forEach(timeout -> writing.putIfAbsent(timeout, NO_TIMEOUT_MS));
        producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer());
        Map<String, Object> reading = settings(address, "consumer.", words);
        reading.put("group.id", "bank");
        reading.put("default.api.timeout.ms", NO_TIMEOUT_MS);
        consumer = consumer(reading);
    }

    private void process() throws InterruptedException {
        Thread reader = new Thread(this::readInput);
        reader.setDaemon(true);
        reader.start();
        producer.initTransactions();
        consumer.subscribe(List.of("transfers"), this);
        while (!inputClosed) {
            ConsumerRecords<String, String> transfers = consumer.poll(PAUSE);
            for (var transfer : transfers) {
                TopicPartition partition = new TopicPartition(transfer.topic(), transfer.partition());
                if (resumed.add(partition)) {
                    report("sought", partition, transfer.offset());
                }
                reportRead(transfer);
            }
            if (!transfers.isEmpty() && !transact(transfers)) {
                rewind(transfers.partitions());
            }
        }
        consumer.close();
        producer.close();
    }

    /** Returns whether the transaction was committed. */
    private boolean transact(ConsumerRecords<String, String> transfers) throws InterruptedException {
        transaction = name + "." + begun++;
        hasStalled = false;
        // An order outlasts a transaction that fails before its stage.
        if (!commands.isEmpty()) {
            stall = commands.take();
        }
        report("began", transactionalId, transaction);
        producer.beginTransaction();
        try {
            book(transfers);
            reach("ending");
            if (hasStalled || Math.random() > ABORTED_SHARE) {
                end("commit", producer::commitTransaction);
                return true;
            }
            if (Math.random() < 0.5) {
                producer.flush();
            }
        } catch (KafkaException exception) {
            report("failed", transaction, causes(exception));
        }
        end("abort", producer::abortTransaction);
        return false;
    }

    private void book(ConsumerRecords<String, String> transfers) throws InterruptedException {
        var membership = consumer.groupMetadata();
        List<String[]> fields = new ArrayList<>();
        transfers.forEach(transfer -> fields.add(transfer.value().split("/")));
        fields.forEach(transfer -> enter(transfer[0], transfer[1], "-" + transfer[3]));
        reach("crediting");
        fields.forEach(transfer -> enter(transfer[0], transfer[2], transfer[3]));
        transfers.forEach(transfer -> report("processed", transaction, transfer.value()));
        producer.sendOffsetsToTransaction(transfers.nextOffsets(), membership);
    }

    private void enter(String number, String account, String amount) {
        String value = String.join("/", number, account, amount, transaction);
        int partition = Integer.parseInt(account) % PARTITIONS;
        report("sent", value, "entries-" + partition, transaction);
        producer.send(new ProducerRecord<>("entries", partition, null, value), (stored, error) -> {
            if (error == null) {
                report("acknowledged", value, stored.hasOffset() ? stored.offset() : "None");
            }
        });
    }

    private void reach(String stage) throws InterruptedException {
        if (("stall " + stage).equals(stall)) {
            producer.flush();
            stall = null;
            hasStalled = true;
            report("stalled", transaction);
            commands.take();
        }
    }

    private void end(String outcome, Runnable call) {
        report("ending", transaction, outcome);
        call.run();
        report("ended", transaction, outcome);
    }

    private void rewind(Set<TopicPartition> partitions) {
        Map<TopicPartition, OffsetAndMetadata> committed = consumer.committed(partitions);
        for (TopicPartition partition : partitions) {
            OffsetAndMetadata found = committed.get(partition);
            consumer.seek(partition, found == null ? 0 : found.offset());
        }
        resumed.removeAll(partitions);
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        resumed.removeAll(partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        // No transaction is open during a poll, so there is nothing to end.
    }

    private void readInput() {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(commands::add);
        inputClosed = true;
        commands.add("go");
    }

    private static void audit(String address, List<String> topics) {
        List<TopicPartition> partitions = new ArrayList<>();
        for (String topic : topics) {
            for (int index = 0; index < PARTITIONS; index++) {
                partitions.add(new TopicPartition(topic, index));
            }
        }
        try (var consumer = consumer(settings(address, "consumer.", List.of()))) {
            consumer.assign(partitions);
            consumer.endOffsets(partitions).forEach((partition, end) -> {
                while (consumer.position(partition) < end) {
                    consumer.poll(PAUSE).forEach(Bank::reportRead);
                }
                report("finished", partition, consumer.position(partition));
            });
        }
    }

    private static KafkaConsumer<String, String> consumer(Map<String, Object> settings) {
        settings.putAll(Map.of(
                "isolation.level", "read_committed", "enable.auto.commit", false, "auto.offset.reset", "earliest"));
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    private static Map<String, Object> settings(String address, String prefix, List<String> words) {
        Map<String, Object> settings = new HashMap<>(
                Map.of("bootstrap.servers", address, "reconnect.backoff.max.ms", 300, "retry.backoff.max.ms", 300));
        for (String word : words) {
            if (word.startsWith(prefix)) {
                String[] setting = word.substring(prefix.length()).split("=");
                settings.put(setting[0], setting[1]);
            }
        }
        return settings;
    }

    private static String causes(Throwable exception) {
        return Stream.iterate(exception, cause -> cause != null, Throwable::getCause)
                .map(cause -> cause.getClass().getSimpleName())
                .collect(Collectors.joining(" "));
    }

    private static void reportRead(ConsumerRecord<String, String> record) {
        report("read", record.topic() + "-" + record.partition(), record.offset(), record.value());
    }

    private static void report(Object... words) {
        REPORTS.println(Stream.of(words).map(String::valueOf).collect(Collectors.joining(" ")));
    }
}
