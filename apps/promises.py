"""What an app promises of every call that its policy lets go. `prove` checks each promise."""

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from remit.apps.limits import Fields
from remit.kernel.tools import Limit
from remit.schemas.control import Promise, ToolSpec
from remit.schemas.errors import RemitError


class Stated(NamedTuple):
    """As `App.promise` was given it. The tools may be declared later."""

    says: str
    of: str | Sequence[str]
    never: str | None
    without: str | Sequence[str]
    daily: int | Decimal | None
    sum: str | None


def promises_of(stated: Sequence[Stated], specs: Iterable[ToolSpec]) -> tuple[Promise, ...]:
    """A promise about nothing would be kept, so each of its names must be some tool's."""
    if not stated:
        return ()
    from remit.policy.contracts.contract import Contract  # an agent's process need not load it

    tools = {spec.name: spec for spec in specs}
    known = {name for spec in tools.values() for name in (spec.name, *Contract(spec).groups)}
    promises = []
    for it in stated:
        name, of, roles = f'The promise "{it.says}"', _names(it.of), _names(it.without)
        if not of or not known.issuperset(of):
            unknown = next((each for each in of if each not in known), "nothing")
            raise RemitError(f"{name} is of {unknown}. Name one of: {', '.join(sorted(known))}.")
        if it.daily is None and (it.sum or not (it.never or roles)):
            raise RemitError(f"{name} needs never= or without=, or else daily= and perhaps sum=.")
        if it.daily is not None and (it.never or roles or of[1:] or of[0] not in tools):
            raise RemitError(f"{name} has daily=, so it is of one tool, with no never or without.")
        daily = None if it.daily is None else _counted(it.daily, it.sum, tools[of[0]])
        never = it.never or "true"
        promises.append(Promise(it.says, of, never, roles, daily, it.sum))
    return tuple(promises)


def _counted(daily: int | Decimal, field: str | None, tool: ToolSpec) -> int:
    """It is read as a limit's maximum is."""
    fields = Fields(tool.name, json.loads(tool.args_schema), json.loads(tool.facts_schema or "{}"))
    return fields.limits({"limits": [Limit("promised", daily, sum=field)]}, "UTC")[0].maximum


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
