"""The upgrade from a release that is really installed, on real Kafka and Redis."""
