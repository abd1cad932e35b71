"""The name that clients and policy know each upstream tool by."""

import re

from remit.agents.mcp.manifest import Entry
from remit.policy.contracts.groups import BUILT_IN_GROUPS
from remit.schemas.hashing import digest

MAX_NAME_CHARS = 64  # the most that model vendors take
_TAG_CHARS = 9


def named(offered: list[Entry], before: dict[str, Entry]) -> dict[str, Entry]:
    """A name never passes straight from one tool to another, since policy refers to it.

    Of two new tools that would share one, such as `user.get` and `user_get`, the one that is spelt
    so has it, and the other's ends in a hash.
    """
    known = {_identity(entry): name for name, entry in before.items()}
    names: dict[str, Entry] = {}
    for entry in sorted(offered, key=lambda it: (_wanted(it) != _spelt(it), _identity(it))):
        if not (name := known.get(_identity(entry))):
            name = _wanted(entry)
            if name in names or name in before or len(name) > MAX_NAME_CHARS:
                tag = digest("remit.mcp-name", *_identity(entry))[:4].hex()
                name = f"{name[: MAX_NAME_CHARS - _TAG_CHARS]}_{tag}"
        names[name] = entry
    return names


def _identity(entry: Entry) -> tuple[str, ...]:
    kind = () if entry.kind == "tool" else (entry.kind,)
    return entry.server, *kind, entry.tool.name


def _spelt(entry: Entry) -> str:
    return f"{entry.server}_{'prompt_' * (entry.kind == 'prompt')}{entry.tool.name}"


def _wanted(entry: Entry) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", _spelt(entry))
    is_reserved = name.startswith("remit_") or name in BUILT_IN_GROUPS  # the gateway's own begin so
    return f"mcp_{name}" if is_reserved or not name[0].isalpha() else name
