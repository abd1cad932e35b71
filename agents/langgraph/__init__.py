"""Govern a LangGraph agent: build its graph from `governed.model(...)` and `governed.tools`."""

from importlib.util import find_spec

from remit.schemas.errors import RemitError

if not find_spec("langgraph"):
    raise RemitError("The LangGraph adapter needs Remit's `langgraph` extra.")

from remit.agents.langgraph.governing import Governed, govern, outcomes

__all__ = ["Governed", "govern", "outcomes"]
