import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyQueryMetadata;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.processor.StandbyUpdateListener;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.processor.TaskId;

/**
 * A Kafka Streams application that adds up what each customer spends in each window of time. It
 * runs until its input closes, and prints `restored STORE RECORDS` for each changelog that it reads,
 * `copied STORE` as a standby task takes in records, and `failed REASON`. For each line of input, a
 * customer, it prints `located HOST [STANDBY_HOST]...`: where interactive queries find the totals.
 *
 * <pre>
 * Spending ADDRESS [SETTING=VALUE]...
 * </pre>
 *
 * A record of `payments` is `PAYER AMOUNT`, and the amount decides its account. `owners` has each
 * account's customer. For every payment, `spending` gets `CUSTOMER/WINDOW_START/COUNT/TOTAL`.
 */
public final class Spending implements StateRestoreListener, StandbyUpdateListener {
    private static final int ACCOUNTS = 12;
    private static final TimeWindows WINDOWS = TimeWindows.ofSizeAndGrace(Duration.ofSeconds(10), Duration.ofHours(1));
    private static final PrintStream REPORTS = System.out;

    public static void main(String[] words) throws IOException {
        // The library's own log would go to standard output too.
        System.setOut(System.err);
        Properties settings = new Properties();
        settings.put("bootstrap.servers", words[0]);
        settings.put("application.id", "spending");
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // Without a cache every payment gives a result, so that each can be checked.
        settings.put("statestore.cache.max.bytes", 0);
        for (String setting : List.of(words).subList(1, words.length)) {
            settings.put(setting.split("=")[0], setting.split("=")[1]);
        }

        try (var streams = new KafkaStreams(topology(), settings)) {
            streams.setGlobalStateRestoreListener(new Spending());
            streams.setStandbyUpdateListener(new Spending());
            streams.setUncaughtExceptionHandler(failure -> {
                REPORTS.println("failed " + failure);
                return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
            });
            streams.setStateListener((state, previous) -> {
                if (state == KafkaStreams.State.ERROR) {
                    Runtime.getRuntime().halt(1);
                }
            });
            streams.start();
            var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String customer = input.readLine(); customer != null; customer = input.readLine()) {
                report(streams.queryMetadataForKey("totals", customer, Serdes.String().serializer()));
            }
        }
    }

    private static void report(KeyQueryMetadata found) {
        StringBuilder hosts = new StringBuilder(found == null ? "nowhere" : found.activeHost().host());
        if (found != null) {
            found.standbyHosts().forEach(standby -> hosts.append(" ").append(standby.host()));
        }
        REPORTS.println("located " + hosts);
    }

    private static Topology topology() {
        StreamsBuilder builder = new StreamsBuilder();
        KTable<String, String> owners = builder.table("owners", Materialized.as("owners"));
        builder.<String, String>stream("payments")
                .mapValues(payment -> payment.split(" ")[1])
                .selectKey((key, amount) -> "account-" + Long.parseLong(amount) % ACCOUNTS)
                .repartition(Repartitioned.as("by-account"))
                .join(owners, (amount, customer) -> customer + "/" + amount)
                .groupBy((account, payment) -> payment.split("/")[0], Grouped.as("by-customer"))
                .windowedBy(WINDOWS)
                .aggregate(() -> "0/0", Spending::add, Materialized.as("totals"))
                .toStream()
                .map((key, total) -> KeyValue.pair(key.key(), key.key() + "/" + key.window().start() + "/" + total))
                .to("spending");
        return builder.build();
    }

    private static String add(String customer, String payment, String countAndTotal) {
        String[] before = countAndTotal.split("/");
        long amount = Long.parseLong(payment.split("/")[1]);
        return (Long.parseLong(before[0]) + 1) + "/" + (Long.parseLong(before[1]) + amount);
    }

    @Override
    public void onRestoreStart(TopicPartition partition, String store, long start, long end) {}

    @Override
    public void onBatchRestored(TopicPartition partition, String store, long end, long records) {}

    @Override
    public void onRestoreEnd(TopicPartition partition, String store, long records) {
        REPORTS.println("restored " + store + " " + records);
    }

    @Override
    public void onUpdateStart(TopicPartition partition, String store, long start) {}

    @Override
    public void onBatchLoaded(TopicPartition partition, String store, TaskId task, long last, long records, long end) {
        REPORTS.println("copied " + store);
    }

    @Override
    public void onUpdateSuspended(TopicPartition partition, String store, long last, long end, SuspendReason reason) {}
}
