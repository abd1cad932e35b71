"""Asking the servers what they offer, and writing that down for a human to class and apply."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from mcp import types

from remit.agents.mcp.app import app_of
from remit.agents.mcp.manifest import Entry, Manifest
from remit.agents.mcp.names import named
from remit.agents.mcp.offers import Kind
from remit.agents.mcp.servers import listed_in
from remit.agents.mcp.upstream import Upstream
from remit.policy.contracts.contract import Contract
from remit.schemas.errors import RemitError, explain_os_error

START_WITHIN_S = 120  # npx and uvx may have to fetch the server first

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


Change = Literal["added", "changed", "kept", "removed", "left out"]


@dataclass(frozen=True)
class Drafted:
    tool: str
    change: Change
    safety: str
    claims_to_read: bool
    why: str = ""  # it was left out


async def offered_by(servers: Path) -> list[Entry]:
    offered = []
    for server in listed_in(servers):
        upstream = Upstream(servers, server)
        try:
            for kind in get_args(Kind):
                _, offers = await upstream.look(START_WITHIN_S, kind)
                offered += [Entry(server=server, kind=kind, upstream=it) for it in offers.values()]
        finally:
            await upstream.close()
    return offered


async def draft(servers: Path, out: Path, *, trust_hints: bool = False) -> list[Drafted]:
    """A human's choices are kept for every tool that has not changed. So is their policy."""
    manifest = await asyncio.to_thread(_begun, servers, out)
    before, manifest.tools, report = manifest.tools, {}, []
    for name, entry in sorted(named(await offered_by(servers), before).items()):
        old = before.pop(name, None)
        if why := _fault_in(name, entry, manifest):
            report.append(Drafted(name, "left out", "", False, why))
            continue
        if old and old.upstream == entry.upstream:
            entry = old
        elif old:  # its limits stay, but what it was trusted with does not
            entry.options = {k: v for k, v in old.options.items() if k != "idempotent"}
        elif trust_hints and _claims_to_read(entry.tool):
            entry.safety = "read"
        manifest.tools[name] = entry
        change: Change = "kept" if entry is old else "changed" if old else "added"
        report.append(Drafted(name, change, entry.safety, _claims_to_read(entry.tool)))
    await asyncio.to_thread(_save, manifest, out)
    return report + [Drafted(name, "removed", old.safety, False) for name, old in before.items()]


def _fault_in(name: str, entry: Entry, manifest: Manifest) -> str:
    """Arguments that cannot be checked cannot be judged, so such a tool is not offered."""
    alone = app_of(manifest.model_copy(update={"tools": {name: entry}}), Path())
    try:
        Contract(alone.tools[name].spec())
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        return "its input schema is not valid: " + str(error).partition("\n")[0]
    return ""


def _begun(servers: Path, out: Path) -> Manifest:
    if out.suffix != ".json":
        raise RemitError(f"A manifest's name ends in .json, and {out} does not.")
    place = os.path.relpath(servers.resolve(), out.resolve().parent)
    if out.exists():
        return Manifest.read(out).model_copy(update={"servers": place})
    return Manifest(servers=place, policy=out.with_suffix(".cedar").name, tools={})


def _save(manifest: Manifest, out: Path) -> None:
    for tool in app_of(manifest, out.parent).tools.values():
        tool.spec()  # refuses an option that names an argument which has gone
    with explain_os_error(f"Cannot write {out}"):
        if not (policy := out.parent / manifest.policy).exists():
            policy.write_text(POLICY, encoding="utf-8")
        partial = out.with_suffix(".partial")
        partial.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
        partial.replace(out)


def _claims_to_read(tool: types.Tool) -> bool:
    return bool(tool.annotations and tool.annotations.read_only_hint)
