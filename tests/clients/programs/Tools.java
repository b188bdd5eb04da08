import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs Kafka's tools one after another in one JVM, since starting one costs more than they do.
 *
 * <p>Each line of input is a main class and its arguments. The answer is all that the tool printed,
 * a line with its exit status, and a zero byte.
 */
public final class Tools {
    private static final class Exited extends Error {
        private static final long serialVersionUID = 1;
    }

    public static void main(String[] arguments) throws Exception {
        PrintStream answers = System.out;
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            var printed = new ByteArrayOutputStream();
            System.setOut(new PrintStream(printed, true, StandardCharsets.UTF_8));
            System.setErr(System.out);
            int status = run(line.split(" "));
            // The frames of a stack trace change as the JVM warms up.
            String text = printed.toString(StandardCharsets.UTF_8).replaceAll("(?m)^\tat .*\n", "");
            answers.print(text + "\nexit " + status + "\0");
            answers.flush();
        }
    }

    private static int run(String[] words) throws ReflectiveOperationException {
        List<Integer> statuses = new ArrayList<>();
        List<Runnable> shutdownHooks = new ArrayList<>();
        Exit.setShutdownHookAdder((name, hook) -> shutdownHooks.add(hook));
        Exit.setExitProcedure((status, message) -> {
            statuses.add(status);
            throw new Exited();
        });
        Object arguments = Arrays.copyOfRange(words, 1, words.length);
        try {
            Class.forName(words[0]).getMethod("main", String[].class).invoke(null, arguments);
            statuses.add(0);
        } catch (InvocationTargetException thrown) {
            if (statuses.isEmpty()) {
                System.out.println(thrown.getCause());
                statuses.add(1);
            }
        }
        shutdownHooks.forEach(Runnable::run);
        return statuses.get(0);
    }
}
