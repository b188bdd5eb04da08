import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Logs in with the Java client. tests/security/sasl/clients.rs has the dialogue.
 *
 * <p>Logins AUTHORITY TOKEN_URL CASE...
 */
public final class Logins {
    private static final String SECURITY = "org.apache.kafka.common.security.";

    public static void main(String[] arguments) {
        System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", arguments[1]);
        for (int index = 2; index < arguments.length; index++) {
            String[] words = arguments[index].split(",");
            new Thread(() -> run(words[0], settings(arguments[0], arguments[1], words))).start();
        }
    }

    private static Properties settings(String authority, String tokenUrl, String[] words) {
        var settings = new Properties();
        settings.put("security.protocol", words[1]);
        settings.put("bootstrap.servers", words[2]);
        settings.put("ssl.truststore.type", "PEM");
        settings.put("ssl.truststore.location", authority);
        String module = "scram.ScramLoginModule required";
        String login = " username=\"" + words[4] + "\" password=\"" + words[5] + "\"";
        String mechanism = words[3];
        switch (mechanism) {
            case "PLAIN" -> module = "plain.PlainLoginModule required";
            case "TOKEN" -> {
                mechanism = "SCRAM-SHA-512";
                login += " tokenauth=true";
            }
            case "OAUTHBEARER" -> {
                module = "oauthbearer.OAuthBearerLoginModule required";
                login = " extension_tenant=\"" + words[0] + "\"";
                settings.put(
                        "sasl.login.callback.handler.class", SECURITY + "oauthbearer.OAuthBearerLoginCallbackHandler");
                settings.put("sasl.oauthbearer.token.endpoint.url", tokenUrl);
                settings.put("sasl.oauthbearer.client.credentials.client.id", words[4]);
                settings.put("sasl.oauthbearer.client.credentials.client.secret", words[5]);
            }
            default -> {}
        }
        settings.put("sasl.mechanism", mechanism);
        settings.put("sasl.jaas.config", SECURITY + module + login + ";");
        settings.put("client.id", words[0]);
        return settings;
    }

    private static void run(String name, Properties settings) {
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            var record = new ProducerRecord<String, String>("logins", name);
            producer.send(record).get();
            System.out.println(name + " accepted");
            while (true) {
                Thread.sleep(100);
                producer.send(record).get();
            }
        } catch (ExecutionException | InterruptedException failure) {
            System.out.println(name + " refused " + failure);
        }
    }
}
