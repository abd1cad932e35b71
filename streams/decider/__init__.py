"""The decider role: one fenced owner for each partition, which answers its commands."""
