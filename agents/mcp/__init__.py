"""The MCP gateway.

It has two halves that share nothing but the log. `gateway` faces clients, and only proposes.
`app` makes the tools that a worker runs, and only they reach the upstream servers.
"""

from importlib.util import find_spec

from remit.schemas.errors import RemitError

if not (find_spec("mcp") and find_spec("pyjson5")):
    raise RemitError("The MCP gateway needs Remit installed with its `mcp` extra.")

from remit.agents.mcp.app import pack

__all__ = ["pack"]
