"""The production kernel and worker, under faults, in virtual time. See docs/exactly-once.md."""
