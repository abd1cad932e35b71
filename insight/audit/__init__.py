"""Evidence: verifying the log, exporting and restoring it, and forgetting a person."""
