"""The only code that touches the outside world: workers, connectors and the sandbox."""
