package example;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Framed Avro: a zero byte, a four-byte schema id, the body. Schemas come from the registry. */
final class Wire {
  static final String KAFKA = setting("REMIT_KAFKA", null);
  static final String NAMESPACE = setting("REMIT_NAMESPACE", "remit");
  private static final String REGISTRY = setting("REMIT_REGISTRY", "http://127.0.0.1:8700/registry");
  private static final int FRAME = 5;
  private static final Map<String, Schema> SCHEMAS = new HashMap<>();

  static String setting(String name, String fallback) {
    String value = System.getenv().getOrDefault(name, fallback);
    if (value == null) {
      throw new IllegalStateException("Set " + name + ".");
    }
    return value;
  }

  static Schema schema(String type, int version) {
    return schemaAt("/subjects/" + type + "/versions/" + version);
  }

  static byte[] encode(GenericRecord record) throws IOException {
    var out = new ByteArrayOutputStream();
    int id = (Integer) record.getSchema().getObjectProp("id");
    out.write(ByteBuffer.allocate(FRAME).put((byte) 0).putInt(id).array());
    var encoder = EncoderFactory.get().directBinaryEncoder(out, null);
    new GenericDatumWriter<GenericRecord>(record.getSchema()).write(record, encoder);
    return out.toByteArray();
  }

  static GenericRecord decode(byte[] framed) throws IOException {
    Schema schema = schemaAt("/schemas/ids/" + ByteBuffer.wrap(framed).getInt(1));
    var decoder = DecoderFactory.get().binaryDecoder(framed, FRAME, framed.length - FRAME, null);
    return new GenericDatumReader<GenericRecord>(schema).read(null, decoder);
  }

  static byte[] bytes(GenericRecord record, String field) {
    ByteBuffer buffer = ((ByteBuffer) record.get(field)).duplicate();
    byte[] bytes = new byte[buffer.remaining()];
    buffer.get(bytes);
    return bytes;
  }

  /** Kafka's default is to read aborted decisions too, which never happened. */
  static KafkaConsumer<byte[], byte[]> reader(Map<String, Object> more) {
    Map<String, Object> config = new HashMap<>(more);
    config.put("bootstrap.servers", KAFKA);
    config.put("isolation.level", "read_committed");
    config.put("enable.auto.commit", false);
    return new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  private static Schema schemaAt(String path) {
    return SCHEMAS.computeIfAbsent(path, Wire::fetch);
  }

  private static Schema fetch(String path) {
    try (InputStream in = URI.create(REGISTRY + path).toURL().openStream()) {
      JsonNode answer = new ObjectMapper().readTree(in);
      return new Schema.Parser().parse(answer.get("schema").asText());
    } catch (IOException error) {
      throw new UncheckedIOException("Cannot read " + REGISTRY + path, error);
    }
  }
}
