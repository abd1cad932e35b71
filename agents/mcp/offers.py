"""What a server offers: its tools, its prompts and its resources, as a manifest keeps them."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from mcp import Client, MCPError, types
from pydantic import BaseModel

from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json

Kind = Literal["tool", "prompt", "resources"]

MAX_PAGES = 100
MAX_RESOURCES = 200  # that are listed for one server; any other can still be read by its URI
READ_RESOURCE = "read_resource"

# What can steer a model or a reviewer. A change to any of it holds the tool or the prompt.
_WORDS = {"name", "title", "description"}
_OF_A_TOOL = _WORDS | {"input_schema", "output_schema", "annotations"}
_OF_A_PROMPT = _WORDS | {"arguments"}
_OF_A_RESOURCE = _WORDS | {"uri", "uri_template", "mime_type"}


async def offers_of(client: Client, kind: Kind) -> dict[str, Json]:
    """By name. All of a server's resources are one offer, since one call reads any of them."""
    if kind == "tool":
        return {it.name: plain(it, _OF_A_TOOL) for it in await _all(client.list_tools, "tools")}
    if kind == "prompt":
        has_any = client.server_capabilities.prompts is not None
        prompts = await _all(client.list_prompts, "prompts") if has_any else []
        return {it.name: plain(it, _OF_A_PROMPT) for it in prompts}
    if client.server_capabilities.resources is None:
        return {}
    fixed = await _all(client.list_resources, "resources", MAX_RESOURCES)
    templates = await _all(client.list_resource_templates, "resource_templates", MAX_RESOURCES)
    listed = {
        "resources": [plain(it, _OF_A_RESOURCE) for it in fixed],
        "templates": [plain(it, _OF_A_RESOURCE) for it in templates],
    }
    return {READ_RESOURCE: {"name": READ_RESOURCE, **listed}} if fixed or templates else {}


def plain(model: BaseModel, fields: set[str]) -> Json:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True, include=fields)


async def _all(
    list_page: Callable[..., Awaitable[Any]], field: str, most: int | None = None
) -> list[Any]:
    """The protocol ends a list with no cursor, and lets a cursor be empty.

    Some servers end theirs with an empty one. Given it back, they start again or refuse it.
    """
    found: list[Any] = []
    cursor: str | None = None
    for _ in range(MAX_PAGES):
        try:
            page = await list_page(cursor=cursor)
        except MCPError as error:
            has_none = cursor is None and error.code == types.METHOD_NOT_FOUND
            if has_none or (cursor == "" and error.code == types.INVALID_PARAMS):
                return found
            raise
        items = getattr(page, field)
        if cursor == "" and all(it in found for it in items):
            return found
        found += items
        if (cursor := page.next_cursor) is None or (most and len(found) >= most):
            return found[:most]
    raise RemitError(f"it lists more than {MAX_PAGES} pages of {field}")
