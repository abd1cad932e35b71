"""A manifest as an app. Its tools forward to the upstream servers, from a worker."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from mcp import MCPError, types

from remit.agents.mcp.dialects import checkable
from remit.agents.mcp.manifest import GROUP_OF, Entry, Manifest
from remit.agents.mcp.upstream import Upstream
from remit.apps.app import App, beside_caller
from remit.apps.operation import InDoubt, Retry
from remit.apps.packs import Pack
from remit.apps.tools import Tool
from remit.kernel.tools import Limit, Options, Refused
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, digest

A = TypeVar("A", bound=App)

GROUP = "mcp"  # of every tool whose result is an MCP result
TIMEOUT_S = 60
# An attempt may start with half its time left, and must give up looking before that runs out.
_SHARE_FOR_LOOKING = 0.4
_FIXED = {"name", "version", "schema", "untrusted"}

_RESOURCE_NOT_FOUND = -32002
_BEFORE_THE_TOOL = (types.METHOD_NOT_FOUND, types.INVALID_PARAMS, _RESOURCE_NOT_FOUND)
# The official libraries also use "invalid params" once a tool has run: TypeScript's when the result
# misses its schema, and Python's for any of pydantic's errors that a handler lets out.
_AFTER_THE_TOOL = re.compile(
    r"output validation|output schema|structured content|invalid \S+ result"
    r"|^Invalid request parameters$",
    re.IGNORECASE,
)
_QUOTED_ERROR = re.compile(r"MCP error (-\d{5}): ")  # how TypeScript's puts one in a result


def load(path: Path) -> App:
    return app_of(Manifest.read(path), path.parent)


def pack(manifest: str | Path) -> Pack:
    """A manifest's tools, for `app.include`. It is found beside the module that calls this.

    The manifest's own policy is left out, so the app's policy must permit them.
    """
    path = beside_caller(manifest)
    read = Manifest.read(path)
    return _with_tools(Pack(read.app), read, path.parent)


def app_of(manifest: Manifest, folder: Path) -> App:
    folder = folder.resolve()
    return _with_tools(App(manifest.app, policy=folder / manifest.policy), manifest, folder)


def _with_tools(app: A, manifest: Manifest, folder: Path) -> A:
    servers = {entry.server for entry in manifest.tools.values()}
    upstreams = {server: Upstream(folder / manifest.servers, server) for server in servers}
    for name, entry in manifest.tools.items():
        app.add(_forwarding(name, entry, upstreams[entry.server]))
    return app


def _forwarding(name: str, entry: Entry, upstream: Upstream) -> Tool[..., Any]:
    applied, options = entry.tool, _options(name, entry)

    async def forward(**args: Any) -> Any:
        within_s = options["timeout"] * _SHARE_FOR_LOOKING
        try:
            client, offered = await upstream.look(within_s, entry.kind)
        except RemitError as error:
            raise Retry(str(error)) from None
        # Resources come and go, and policy judges the URI.
        if entry.kind != "resources" and offered.get(applied.name) != entry.upstream:
            raise Refused(
                f"It is held, since {entry.server} has changed it. Nothing was sent. "
                "A human must run `remit mcp draft`, apply the result and restart the worker."
            )
        try:
            result = await upstream.call(client, entry.kind, applied.name, args)
        except Exception as error:
            why = upstream.why(error)
            if isinstance(error, MCPError) and _was_turned_away(error.code, error.message):
                raise Refused(f"{entry.server} refused it: {why}") from None
            raise InDoubt(f"{entry.server} gave no result: {why}") from None
        if result.get("isError") and entry.safety != "read":  # it may have failed half-way
            text = _text_of(result)
            quoted = _QUOTED_ERROR.match(text)
            is_refusal = quoted and _was_turned_away(int(quoted[1]), text)
            kind = Refused if is_refusal or entry.errors_are_refusals else InDoubt
            raise kind(f"{entry.server} answered with an error: {text}")
        return result

    forward.__doc__ = applied.description or ""
    return Tool(forward, "external" if entry.safety == "unclassified" else entry.safety, options)


def _was_turned_away(code: int, message: str) -> bool:
    return code in _BEFORE_THE_TOOL and not _AFTER_THE_TOOL.search(message)


def _options(name: str, entry: Entry) -> Options:
    if fixed := sorted(_FIXED & entry.options.keys()):
        raise RemitError(f"{name}: the option {fixed[0]} cannot be set in a manifest.")
    try:
        limits = msgspec.convert(entry.options.get("limits", []), list[Limit])
        groups = msgspec.convert(entry.options.get("groups", []), list[str])
    except msgspec.ValidationError as error:
        raise RemitError(f"{name}: its limits or groups will not do. {error}.") from None
    terms = json.dumps([entry.server, entry.upstream, entry.errors_are_refusals], sort_keys=True)
    ours = {
        "name": name,
        "version": digest("remit.mcp-tool", terms).hex(),
        "schema": checkable({"type": "object"} | entry.tool.input_schema),
        "untrusted": True,
        "groups": [GROUP, *filter(None, [GROUP_OF.get(entry.kind)]), *groups],
        "limits": limits,
    }
    given = {option: value for option, value in entry.options.items() if value is not None}
    return cast(Options, {"timeout": TIMEOUT_S} | given | ours)


def _text_of(result: Json) -> str:
    return " ".join(part["text"] for part in result["content"] if part["type"] == "text")
