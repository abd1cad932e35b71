"""Real Kafka and Redis on this machine, and the files to deploy Remit elsewhere."""
