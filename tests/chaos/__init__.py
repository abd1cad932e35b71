"""Real processes, real faults, and a count at the receiver. Run it with `make chaos`."""
