"""Declaring what policy may know of earlier operations."""

import re
from collections.abc import Sequence

from remit.schemas.errors import RemitError
from remit.schemas.past import PastSpec

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_MOST_S = 10**9


class Past:
    """Calls of the tools `of`, in any session, which policy reads as `context.past.NAME`.

    Only those count whose fields `by` equal this call's, and that are in flight or happened
    `within` so many seconds. `matching` names this call's fields, if they have other names.
    """

    def __init__(
        self,
        name: str,
        *,
        of: str | Sequence[str],
        by: str | Sequence[str] = (),
        matching: str | Sequence[str] | None = None,
        sum: str | None = None,
        within: float | None = None,
    ) -> None:
        if not _NAME.fullmatch(name):
            raise RemitError(f"{name!r} cannot name a past. Use letters, digits and _")
        if not (within is None or (isinstance(within, int | float) and 1 <= within <= _MOST_S)):
            raise RemitError(f"The past {name}: within is in seconds, from 1 to {_MOST_S:,}.")
        self.spec = spec = PastSpec(
            name=name,
            of=_names(name, "of", of),
            by=_names(name, "by", by),
            matching=_names(name, "matching", by if matching is None else matching),
            sum=sum,
            within_ms=None if within is None else round(within * 1000),
        )
        if not spec.of:
            raise RemitError(f"The past {name}: of must name a tool.")
        if len(spec.matching) != len(spec.by):
            raise RemitError(f"The past {name}: matching needs one field for each field of by.")


def _names(past: str, option: str, given: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise RemitError(f"The past {past}: give {option} as a name in quotes, or a list of them.")
    return tuple(map(str, names))


def specs_of(tool: str, pasts: object) -> tuple[PastSpec, ...]:
    if not (isinstance(pasts, list | tuple) and all(isinstance(it, Past) for it in pasts)):
        raise RemitError(f"{tool}: give past as a list of remit.Past.")
    specs = tuple(it.spec for it in pasts)
    if len({spec.name for spec in specs}) < len(specs):
        raise RemitError(f"{tool} has two pasts with one name.")
    return specs
