"""The HTTP API: commands, queries, the event stream and the schema registry."""
