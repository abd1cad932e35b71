"""What is kept outside Kafka: blobs, erasure keys and seals, and the vault that opens payloads."""
