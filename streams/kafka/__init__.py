"""Kafka plumbing: configuring its clients, and making and describing topics."""
