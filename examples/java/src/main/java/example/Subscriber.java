package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.avro.generic.GenericRecord;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.common.TopicPartition;

/** Prints each receipt. Its group keeps its place, so a restart goes on from there. */
public final class Subscriber {
  public static void main(String[] args) throws IOException {
    String group = Wire.NAMESPACE + ".subscribers." + (args.length > 0 ? args[0] : "java");
    Map<Integer, Long> lastIndex = new HashMap<>();
    try (var reader = Wire.reader(Map.of("group.id", group, "auto.offset.reset", "earliest"))) {
      reader.subscribe(List.of(Wire.NAMESPACE + ".events"), new Forgetting(lastIndex));
      while (true) {
        for (var stored : reader.poll(Duration.ofSeconds(1))) {
          GenericRecord decision = Wire.decode(stored.value());
          long index = (Long) decision.get("index");
          Long last = lastIndex.put(stored.partition(), index);
          if (last != null && index != last + 1) {
            throw new IllegalStateException("A decision is missing. Run: remit verify");
          }
          printReceipts(decision);
        }
        reader.commitAsync();
      }
    }
  }

  @SuppressWarnings("unchecked")
  private static void printReceipts(GenericRecord decision) throws IOException {
    for (GenericRecord event : (List<GenericRecord>) decision.get("events")) {
      if (event.get("type").toString().equals("remit.Executed")) {
        GenericRecord receipt = Wire.decode(Wire.bytes(event, "body"));
        GenericRecord result = (GenericRecord) receipt.get("result");
        boolean isOpen = result.get("inline") != null && result.get("key_id") == null;
        String json = isOpen ? new String(Wire.bytes(result, "inline"), UTF_8) : "(sealed)";
        System.out.println(decision.get("session") + " " + receipt.get("tool") + " " + json);
      }
    }
  }

  /** After a rebalance, another member may have read on. */
  private record Forgetting(Map<Integer, Long> lastIndex) implements ConsumerRebalanceListener {
    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {}

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
      lastIndex.clear();
    }
  }
}
