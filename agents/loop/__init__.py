"""The built-in agent loop. docs/loop.md explains it."""

from remit.agents.loop.completion import Result
from remit.agents.loop.documents import Documents
from remit.agents.loop.embedding import Embedder, OnnxEmbedder
from remit.agents.loop.memory import Memory
from remit.agents.loop.routing import Loop
from remit.agents.loop.session_views import SessionView

__all__ = ["Documents", "Embedder", "Loop", "Memory", "OnnxEmbedder", "Result", "SessionView"]
