"""What Remit's own processes ask of a partition, of a limit, or after a restore."""
