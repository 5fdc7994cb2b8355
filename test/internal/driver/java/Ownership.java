import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.common.TopicPartition;

/** Writes a member's lines of the ownership file. driver.go has the protocol. */
record Ownership(Path file, String member) implements ConsumerRebalanceListener {
  @Override
  public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
    note("takes", partitions);
  }

  @Override
  public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
    note("releases", partitions);
  }

  @Override
  public void onPartitionsLost(Collection<TopicPartition> partitions) {
    note("loses", partitions);
  }

  private void note(String verb, Collection<TopicPartition> partitions) {
    try {
      for (TopicPartition p : partitions) {
        Files.writeString(file, member + " " + verb + " " + p.partition() + "\n", CREATE, APPEND);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
