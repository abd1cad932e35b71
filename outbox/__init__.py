"""The only code that writes to the outside world: workers and their connectors."""
