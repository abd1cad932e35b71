"""A help desk for damaged goods, worked by the built-in loop. docs/returns.md explains it."""
