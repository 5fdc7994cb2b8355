import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.clients.consumer.StickyAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The fleet for Apache Kafka's Java client. fleet.go has the protocol. */
public final class Fleet {
  private static final Map<String, Class<?>> ASSIGNORS = Map.of(
      "range", RangeAssignor.class,
      "roundrobin", RoundRobinAssignor.class,
      "sticky", StickyAssignor.class,
      "cooperative-sticky", CooperativeStickyAssignor.class);
  private static final PrintStream DELIVERIES = System.out;
  private static final Map<String, Object> COMMON = new HashMap<>();

  private static volatile Duration pace = Duration.ZERO;

  public static void main(String[] args) throws IOException {
    System.setOut(System.err); // The client logs to standard output.
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> failOn(error));
    COMMON.put("bootstrap.servers", args[0]);
    if (!args[1].equals("0")) {
      COMMON.put("metadata.max.age.ms", args[1]);
    }
    Map<String, KafkaProducer<String, String>> producers = new HashMap<>();
    var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      String[] f = line.split("\t");
      switch (f[0]) {
        case "join" -> new Thread(() -> consume(f[1], f[2], f[3], f[4], f[5], f[6])).start();
        case "send" -> producers
            .computeIfAbsent(f[1], topic -> new KafkaProducer<>(COMMON, new StringSerializer(), new StringSerializer()))
            .send(new ProducerRecord<>(f[1], f[2], f[3]), (written, error) -> failOn(error));
        case "pace" -> pace = Duration.ofMillis(Long.parseLong(f[1]));
        default -> throw new IllegalArgumentException(line);
      }
    }
  }

  private static void consume(String member, String topic, String group, String protocol, String assignor, String reset) {
    Map<String, Object> settings = new HashMap<>(COMMON);
    // A slow member that took 500 records at once would neither commit nor rebalance for minutes.
    settings.putAll(Map.of("group.id", group, "group.protocol", protocol, "auto.offset.reset", reset, "max.poll.records", 1));
    if (protocol.equals("consumer")) {
      settings.put("group.remote.assignor", assignor);
    } else {
      settings.put("partition.assignment.strategy", List.of(ASSIGNORS.get(assignor)));
    }
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(topic));
      while (true) {
        for (ConsumerRecord<String, String> r : consumer.poll(Duration.ofSeconds(1))) {
          DELIVERIES.println(member + "\t" + r.partition() + "\t" + r.offset() + "\t" + r.key() + "\t" + r.value());
          LockSupport.parkNanos(pace.toNanos());
        }
      }
    }
  }

  private static void failOn(Throwable error) {
    if (error != null) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }
}
