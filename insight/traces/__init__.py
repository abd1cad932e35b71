"""Read runs that were recorded elsewhere. Reading fires no effect."""

from remit.insight.traces.files import BadLine, read_runs

__all__ = ["BadLine", "read_runs"]
