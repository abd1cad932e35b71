"""A manifest as an app. Its tools forward to the upstream servers, from a worker."""

import json
from pathlib import Path
from typing import Any, cast

import msgspec

from remit.agents.mcp.manifest import Entry, Manifest, pinned
from remit.agents.mcp.upstream import Upstream
from remit.apps.app import App
from remit.apps.operation import Retry
from remit.apps.tools import Tool
from remit.kernel.tools import Options, Refused
from remit.outbox.connectors.secrets import InDoubt
from remit.schemas.control import Limit
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, digest

GROUP = "mcp"  # of every tool whose result is an MCP result
TIMEOUT_S = 60
# An attempt may start with half its time left, and must give up looking before that runs out.
_SHARE_FOR_LOOKING = 0.4
_FIXED = {"name", "version", "schema", "untrusted"}


def load(path: Path) -> App:
    return app_of(Manifest.read(path), path.parent)


def app_of(manifest: Manifest, folder: Path) -> App:
    folder = folder.resolve()
    app = App(manifest.app, policy=folder / manifest.policy)
    servers = {entry.server for entry in manifest.tools.values()}
    upstreams = {server: Upstream(folder / manifest.servers, server) for server in servers}
    for name, entry in manifest.tools.items():
        app.add(_forwarding(name, entry, upstreams[entry.server]))
    return app


def _forwarding(name: str, entry: Entry, upstream: Upstream) -> Tool[..., Any]:
    applied, options = entry.tool, _options(name, entry)

    async def forward(**args: Any) -> Any:
        try:
            client, offered = await upstream.look(options["timeout"] * _SHARE_FOR_LOOKING)
        except RemitError as error:
            raise Retry(str(error)) from None
        if applied.name not in offered or pinned(offered[applied.name]) != entry.upstream:
            raise Refused(
                f"It is held, since {entry.server} has changed it. Nothing was sent. "
                "A human must run `remit mcp draft`, apply the result and restart the worker."
            )
        try:
            result = await upstream.call(client, applied.name, args)
        except Exception as error:
            raise InDoubt(f"{entry.server} gave no result: {upstream.why(error)}") from None
        if result.get("isError") and entry.safety != "read":  # it may have failed half-way
            kind = Refused if entry.errors_are_refusals else InDoubt
            raise kind(f"{entry.server} answered with an error: {_text_of(result)}")
        return result

    forward.__doc__ = applied.description or ""
    return Tool(forward, "external" if entry.safety == "unclassified" else entry.safety, options)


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
        "schema": {"type": "object"} | entry.tool.input_schema,
        "untrusted": True,
        "groups": [GROUP, *groups],
        "limits": limits,
    }
    given = {option: value for option, value in entry.options.items() if value is not None}
    return cast(Options, {"timeout": TIMEOUT_S} | given | ours)


def _text_of(result: Json) -> str:
    return " ".join(part["text"] for part in result["content"] if part["type"] == "text")
