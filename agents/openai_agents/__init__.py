"""Govern an agent of the OpenAI Agents SDK: give it `governed.model(...)` and `governed.tools`."""

from importlib.util import find_spec

from remit.schemas.errors import RemitError

if not (find_spec("agents") and find_spec("agents.run_config")):
    raise RemitError(
        "The adapter for the OpenAI Agents SDK needs Remit's `openai-agents` extra. "
        "If that is installed, a module of yours called `agents` is hiding it."
    )

from remit.agents.openai_agents.governing import Governed, govern, outcomes

__all__ = ["Governed", "govern", "outcomes"]
