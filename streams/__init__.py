"""Kafka: topics, the decider, log readers and the client."""
