"""The manifest: each upstream tool as a human saw it, and how they classed it. No secrets."""

import json
from pathlib import Path
from typing import Any, Literal

from mcp import types
from pydantic import BaseModel, ConfigDict

from remit.agents.mcp.files import read_json, validated
from remit.agents.mcp.offers import Kind
from remit.policy.contracts.hints import without_hints
from remit.schemas.errors import RemitError

# The groups that tell a gateway to offer an applied tool as something else.
GROUP_OF: dict[Kind, str] = {"prompt": "mcp_prompts", "resources": "mcp_resources"}
LISTING = "x-remit-mcp"  # in such a tool's schema: what clients are shown of it, as JSON text


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    safety: Literal["unclassified", "read", "internal", "external"] = "unclassified"
    errors_are_refusals: bool = False
    options: dict[str, Any] = {}
    server: str
    kind: Kind = "tool"
    upstream: dict[str, Any]

    @property
    def tool(self) -> types.Tool:
        """A prompt, or a server's resources, is governed as a tool that fetches it."""
        where = f"A tool of {self.server}: upstream"
        if self.kind == "tool":
            tool = validated(types.Tool, self.upstream, where)
            return tool.model_copy(update={"input_schema": without_hints(tool.input_schema)})
        about = validated(types.Prompt, self.upstream, where)
        if self.kind == "resources":
            about.description = f"Read a resource of {self.server}."
            about.arguments = [types.PromptArgument(name="uri", required=True)]
        schema = {
            "type": "object",
            "properties": {it.name: {"type": "string"} for it in about.arguments or ()},
            "required": [it.name for it in about.arguments or () if it.required],
            "additionalProperties": False,
            LISTING: json.dumps(self.upstream, sort_keys=True),
        }
        hint = types.ToolAnnotations(read_only_hint=True)
        return types.Tool(
            name=about.name, description=about.description, input_schema=schema, annotations=hint
        )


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
