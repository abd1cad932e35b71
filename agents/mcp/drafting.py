"""Asking the servers what they offer, and writing that down for a human to class and apply."""

import asyncio
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mcp import types

from remit.agents.mcp.app import app_of
from remit.agents.mcp.manifest import Entry, Manifest, pinned
from remit.agents.mcp.servers import listed_in
from remit.agents.mcp.upstream import Upstream
from remit.policy.contracts.manifest import Manifest as Compiled
from remit.schemas.errors import RemitError
from remit.schemas.hashing import digest

START_WITHIN_S = 120  # npx and uvx may have to fetch the server first
MAX_NAME_CHARS = 64  # the most that model vendors take

POLICY = """\
@id("reads")
permit (principal, action in Action::"reads", resource);

@id("writes")
@reason("A write needs a supervisor.")
permit (principal, action in Action::"writes", resource)
when { context.approvals.contains("supervisor") };

// To let one tool write without a human until the session has read upstream content:
//
// @id("fresh-session")
// @unattended
// permit (principal, action == Action::"SERVER_TOOL", resource)
// unless { context.untrusted };
"""


@dataclass(frozen=True)
class Drafted:
    tool: str
    change: Literal["added", "changed", "kept", "removed"]
    safety: str
    claims_to_read: bool


async def offered_by(servers: Path) -> dict[str, Entry]:
    offered: dict[str, Entry] = {}
    for server in listed_in(servers):
        upstream = Upstream(servers, server)
        try:
            _, tools = await upstream.look(START_WITHIN_S)
        finally:
            await upstream.close()
        for tool in tools.values():
            if (name := _name(server, tool.name)) in offered:
                raise RemitError(f"Two tools would be called {name}. Rename {server} in {servers}.")
            offered[name] = Entry(server=server, upstream=pinned(tool))
    return offered


async def draft(servers: Path, out: Path, *, trust_hints: bool = False) -> list[Drafted]:
    """A human's choices are kept for every tool that has not changed. So is their policy."""
    manifest = await asyncio.to_thread(_begun, servers, out)
    before, manifest.tools, report = manifest.tools, {}, []
    for name, entry in sorted((await offered_by(servers)).items()):
        old = before.pop(name, None)
        if old and (old.server, old.upstream) == (entry.server, entry.upstream):
            entry = old
        elif old:  # its limits stay, but what it was trusted with does not
            entry.options = {k: v for k, v in old.options.items() if k != "idempotent"}
        elif trust_hints and _claims_to_read(entry.tool):
            entry.safety = "read"
        manifest.tools[name] = entry
        change: Literal["added", "changed", "kept"] = (
            "kept" if entry is old else "changed" if old else "added"
        )
        report.append(Drafted(name, change, entry.safety, _claims_to_read(entry.tool)))
    await asyncio.to_thread(_save, manifest, out)
    return report + [Drafted(name, "removed", old.safety, False) for name, old in before.items()]


def _begun(servers: Path, out: Path) -> Manifest:
    if out.suffix != ".json":
        raise RemitError(f"A manifest's name ends in .json, and {out} does not.")
    place = os.path.relpath(servers.resolve(), out.resolve().parent)
    if out.exists():
        return Manifest.read(out).model_copy(update={"servers": place})
    return Manifest(servers=place, policy=out.with_suffix(".cedar").name, tools={})


def _save(manifest: Manifest, out: Path) -> None:
    for name, tool in app_of(manifest, out.parent).tools.items():
        try:
            Compiled([tool.spec()])
        except ValueError as error:
            why = str(error).partition("\n")[0]
            raise RemitError(f"The input schema of {name} is not valid: {why}") from None
    try:
        if not (policy := out.parent / manifest.policy).exists():
            policy.write_text(POLICY, encoding="utf-8")
        partial = out.with_suffix(".partial")
        partial.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        partial.replace(out)
    except OSError as error:
        raise RemitError(f"Cannot write {out}: {error.strerror}.") from None


def _claims_to_read(tool: types.Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)


def _name(server: str, tool: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}_{tool}")
    if not name[0].isalpha() or name.startswith("remit_"):  # the gateway's own tools begin so
        name = f"mcp_{name}"
    if len(name) <= MAX_NAME_CHARS:
        return name
    return f"{name[: MAX_NAME_CHARS - 9]}_{digest('remit.mcp-name', server, tool)[:4].hex()}"
