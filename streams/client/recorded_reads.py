"""What stands in for documents, memory and views while an eval runs an agent."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar

from remit.schemas.hashing import Json

# By source, the passages that the recorded runs read. None outside an eval.
recorded_reads = ContextVar[Mapping[str, Sequence[dict[str, Json]]] | None](
    "recorded_reads", default=None
)
