"""Anyone's values as text that a terminal or a page can show, with nothing hidden in it."""

import json
from collections.abc import Sequence


def printable(text: str, *, lines: bool = False) -> str:
    """Text from anyone, with nothing left in it that a terminal or a browser would obey."""
    if text.isprintable():
        return text
    kept = "\n" if lines else ""
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in text)


def cut(text: str, most: int | None) -> str:
    """To at most that many characters, which then end in three dots."""
    return text if most is None or len(text) <= most else text[: most - 3] + "..."


def literal(value: object, most: int | None = None) -> str:
    """As JSON, so that 50 and "50" differ. With `most`, cut to that many characters."""
    return cut(json.dumps(value, ensure_ascii=False), most)


def pairs(value: object, most: int | None = None) -> str:
    """An object as name=value words, each value cut to `most`."""
    if not isinstance(value, dict):
        return literal(value, most)
    names = {name: name if name.isidentifier() else literal(name) for name in value}
    return " ".join(f"{names[name]}={literal(each, most)}" for name, each in value.items())


def roles_needed(roles: Sequence[str], role_sets: Sequence[Sequence[str]]) -> str:
    """Who must approve a held call: "a or b", "a and b", or "a and b, or a and c"."""
    return ", or ".join(map(" and ".join, role_sets)) or " or ".join(roles)
