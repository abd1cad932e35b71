"""The built-in agent loop, framework adapters and the MCP gateway."""

from remit.agents.replaying import NotRecorded, replay

__all__ = ["NotRecorded", "replay"]
