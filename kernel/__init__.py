"""The protocol, with no I/O: `decide` answers a command, and `evolve` applies an event."""
