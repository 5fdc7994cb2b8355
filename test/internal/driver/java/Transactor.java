import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringSerializer;

/** A transactional producer that obeys commands. transact.go has the protocol. */
final class Transactor {
  @SuppressWarnings("removal") // The group has no member to take its metadata from.
  static void run(String broker, String topic, String id, PrintStream answers) throws IOException, InterruptedException {
    Map<String, Object> settings = Map.of("bootstrap.servers", broker, "transactional.id", id);
    var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    producer.initTransactions();
    var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line; (line = commands.readLine()) != null; ) {
      String[] words = line.split(" ");
      try {
        switch (words[0]) {
          case "begin" -> producer.beginTransaction();
          case "commit" -> producer.commitTransaction();
          case "abort" -> producer.abortTransaction();
          case "offset" -> producer.sendOffsetsToTransaction(
              Map.of(new TopicPartition(topic, 0), new OffsetAndMetadata(Long.parseLong(words[1]))), new ConsumerGroupMetadata(id));
          case "send" -> {
            for (int partition = 0; partition < 2; partition++) {
              producer.send(new ProducerRecord<>(topic, partition, words[1], words[1])).get();
            }
          }
          default -> throw new IllegalArgumentException(line);
        }
        answers.println("ok");
      } catch (KafkaException | ExecutionException e) {
        answers.println("error " + e);
      }
    }
  }
}
