"""The wire format: Avro schemas, their models, the codec, canonical hashing and signatures."""
