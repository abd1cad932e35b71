package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.TimeoutException;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Starts a run and proposes one call. Run it twice, and the call still happens once. */
public final class Producer {
  private static final long COMMAND_LIFE_MS = 120_000;

  private final Key key = Key.parse(Wire.setting("REMIT_KEY", null));
  private final KafkaConsumer<byte[], byte[]> decisions = Wire.reader(Map.of());
  private final KafkaProducer<byte[], byte[]> commands =
      new KafkaProducer<>(
          Map.of("bootstrap.servers", Wire.KAFKA),
          new ByteArraySerializer(),
          new ByteArraySerializer());

  public static void main(String[] args) throws Exception {
    if (args.length != 4) {
      System.err.println("Usage: Producer TASK STEP TOOL CANONICAL_JSON");
      System.exit(2);
    }
    var producer = new Producer();
    try (producer.commands; producer.decisions) {
      producer.listen();
      producer.propose(args[0], args[1], args[2], args[3].getBytes(UTF_8));
    }
  }

  /** Before anything is sent, or its answer could come first. */
  private void listen() {
    List<TopicPartition> all =
        decisions.partitionsFor(Wire.NAMESPACE + ".events").stream()
            .map(each -> new TopicPartition(each.topic(), each.partition()))
            .toList();
    decisions.assign(all);
    decisions.seekToEnd(all);
    all.forEach(decisions::position);
  }

  private void propose(String task, String step, String tool, byte[] json) throws Exception {
    GenericRecord started = null;
    for (GenericRecord event : ask(task, build("remit.StartRun").set("task", task).build())) {
      if (event.get("type").toString().equals("remit.RunStarted")) {
        started = Wire.decode(Wire.bytes(event, "body"));
      }
    }
    if (started.get("key_id") != null) {
      throw new IllegalStateException("This session's payloads must be encrypted. Use HTTP.");
    }
    GenericRecord payload =
        build("remit.Payload")
            .set("digest", ByteBuffer.wrap(sha256(json)))
            .set("size", (long) json.length)
            .set("inline", ByteBuffer.wrap(json))
            .build();
    GenericRecord proposal =
        build("remit.Propose")
            .set("task", task)
            .set("run", started.get("run"))
            .set("name", step)
            .set("tool", tool)
            .set("args", payload)
            .build();
    ask(task, proposal).forEach(event -> System.out.println(event.get("type")));
  }

  /** Sends a command, and returns the events of the decision that names its digest. */
  @SuppressWarnings("unchecked")
  private List<GenericRecord> ask(String session, GenericRecord intent) throws Exception {
    long nowMs = System.currentTimeMillis();
    byte[] command =
        Wire.encode(
            build("remit.Command")
                .set("id", UUID.randomUUID().toString())
                .set("expires_ms", nowMs + COMMAND_LIFE_MS)
                .set("session", session)
                .set("actor", key.actor())
                .set("source_ms", nowMs)
                .set("type", intent.getSchema().getFullName())
                .set("version", 1L)
                .set("body", ByteBuffer.wrap(Wire.encode(intent)))
                .build());
    // Kafka's default partitioner is murmur2 over the key, which is what Remit asks for.
    var record = new ProducerRecord<>(Wire.NAMESPACE + ".commands", session.getBytes(UTF_8), command);
    record.headers().add("remit-signature", key.sign(Wire.NAMESPACE, command));
    commands.send(record).get();

    byte[] digest = sha256(command);
    while (System.currentTimeMillis() < nowMs + COMMAND_LIFE_MS) {
      for (var stored : decisions.poll(Duration.ofSeconds(1))) {
        GenericRecord decision = Wire.decode(stored.value());
        if (Arrays.equals(Wire.bytes(decision, "command_digest"), digest)) {
          if (decision.get("refusal") != null) {
            throw new IllegalStateException(decision.get("refusal") + ": " + decision.get("detail"));
          }
          return (List<GenericRecord>) decision.get("events");
        }
      }
    }
    throw new TimeoutException("No decider answered. Sending it again is safe.");
  }

  private static GenericRecordBuilder build(String type) {
    return new GenericRecordBuilder(Wire.schema(type, 1));
  }

  private static byte[] sha256(byte[] bytes) throws Exception {
    return MessageDigest.getInstance("SHA-256").digest(bytes);
  }
}
