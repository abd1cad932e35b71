"""The manifest: each upstream tool as a human saw it, and how they classed it. No secrets."""

from pathlib import Path
from typing import Any, Literal

from mcp import types
from pydantic import BaseModel, ConfigDict

from remit.agents.mcp.files import read_json, validated
from remit.schemas.errors import RemitError

# What can steer a model or a reviewer. A change to any of it holds the tool.
_PINNED = {"name", "title", "description", "input_schema", "output_schema", "annotations"}


def pinned(tool: types.Tool) -> dict[str, Any]:
    return tool.model_dump(mode="json", by_alias=True, exclude_none=True, include=_PINNED)


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    safety: Literal["unclassified", "read", "internal", "external"] = "unclassified"
    errors_are_refusals: bool = False
    options: dict[str, Any] = {}
    server: str
    upstream: dict[str, Any]

    @property
    def tool(self) -> types.Tool:
        return validated(types.Tool, self.upstream, f"A tool of {self.server}: upstream")


class Manifest(BaseModel):
    """`servers` and `policy` are paths from the manifest's own folder."""

    model_config = ConfigDict(extra="forbid", strict=True)

    app: str = "mcp"
    servers: str
    policy: str
    tools: dict[str, Entry]

    @classmethod
    def read(cls, path: Path) -> "Manifest":
        value = read_json(path)
        if not (isinstance(value, dict) and "tools" in value):
            raise RemitError(f"{path} is not a manifest. Make one with: remit mcp draft SERVERS")
        return validated(cls, value, str(path))
