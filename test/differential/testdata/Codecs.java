import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Codecs ADDRESS TOPIC prints partition 0, writes a record at each level of each codec, and prints those too. */
public class Codecs {
    public static void main(String[] args) throws Exception {
        var partition = new TopicPartition(args[1], 0);
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(List.of(partition));
            consumer.seek(partition, 0);
            printToEnd(consumer, partition);
            for (int level = 1; level <= 9; level++) write(args[0], partition, "gzip", level);
            for (int level = 1; level <= 17; level++) write(args[0], partition, "lz4", level);
            for (int level = -1; level <= 22; level++) write(args[0], partition, "zstd", level);
            write(args[0], partition, "zstd", -131072); // the levels below 0 differ only in how much they skip
            printToEnd(consumer, partition);
        }
    }

    static void write(String address, TopicPartition partition, String codec, int level) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", address, "enable.idempotence", false, "linger.ms", 0,
            "compression.type", codec, "compression." + codec + ".level", level);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            String name = codec + " at level " + level;
            producer.send(new ProducerRecord<>(partition.topic(), 0, name, name.repeat(5000))).get();
        }
    }

    static void printToEnd(KafkaConsumer<byte[], byte[]> consumer, TopicPartition partition) {
        long end = consumer.endOffsets(List.of(partition)).get(partition);
        while (consumer.position(partition) < end) {
            for (var r : consumer.poll(Duration.ofSeconds(1))) {
                System.out.println(r.offset() + "/" + r.timestamp() + "/" + hex(r.key()) + "/" + hex(r.value()));
            }
        }
    }

    static String hex(byte[] bytes) {
        return bytes == null ? "" : HexFormat.of().formatHex(bytes);
    }
}
