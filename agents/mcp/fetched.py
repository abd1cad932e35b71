"""Prompts and resources. Each is an applied tool, which the gateway offers in its own form."""

import json
from collections.abc import Iterable
from contextlib import suppress

from mcp import types
from mcp.shared.uri_template import UriTemplate

from remit.agents.mcp.manifest import GROUP_OF, LISTING
from remit.agents.mcp.offers import Kind
from remit.schemas.control import ToolSpec
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json


def kind_of(tool: ToolSpec) -> Kind:
    if LISTING not in tool.args_schema:
        return "tool"
    return next((kind for kind, group in GROUP_OF.items() if group in tool.groups), "tool")


def prompts(tools: Iterable[ToolSpec]) -> list[types.Prompt]:
    return [types.Prompt.model_validate(_listing(it) | {"name": it.name}) for it in tools]


def resources(readers: Iterable[ToolSpec]) -> list[types.Resource]:
    return [types.Resource.model_validate(it) for r in readers for it in _listing(r)["resources"]]


def templates(readers: Iterable[ToolSpec]) -> list[types.ResourceTemplate]:
    listed = (it for reader in readers for it in _listing(reader)["templates"])
    return [*map(types.ResourceTemplate.model_validate, listed)]


def reader_of(uri: str, readers: Iterable[ToolSpec]) -> str:
    """The tool of the server that lists the URI, or else a template for it, or else its scheme."""
    claims = {reader.name: _claim_to(uri, _listing(reader)) for reader in readers}
    best = [name for name, claim in claims.items() if claim == max(claims.values())]
    if len(best) == 1:
        return best[0]
    if any(claims.values()):
        raise RemitError(f"That URI could be for {' or '.join(best)}, so it is not read.")
    raise RemitError("There is no such resource. List the resources again.")


def _claim_to(uri: str, listing: Json) -> tuple[int, ...]:
    fixed = [it["uri"] for it in listing["resources"]]
    patterns = [it["uriTemplate"] for it in listing["templates"]]
    schemes = {it.partition(":")[0] for it in fixed + patterns}
    claim = uri in fixed, any(_fits(uri, it) for it in patterns), uri.partition(":")[0] in schemes
    return claim if any(claim) else ()


def _fits(uri: str, template: str) -> bool:
    with suppress(ValueError):
        return UriTemplate.parse(template).match(uri) is not None
    return False


def _listing(tool: ToolSpec) -> Json:
    return json.loads(json.loads(tool.args_schema)[LISTING])
