"""Declaring what policy may know of earlier operations."""

import re
from collections.abc import Mapping, Sequence

from remit.policy.contracts.contract import Contract
from remit.policy.contracts.forms import field_form
from remit.schemas.control import ToolSpec
from remit.schemas.errors import RemitError
from remit.schemas.past import PastSpec
from remit.storage.secret_fields import has_secrets_in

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


def check_pasts(specs: Sequence[ToolSpec]) -> None:
    """A past that named a wrong tool or field would look empty."""
    tools, firsts = {tool.name: tool for tool in specs}, dict[str, PastSpec]()
    for reader in specs:
        for past in reader.past:
            first = firsts.setdefault(past.name, past)
            if (first.of, first.by, first.sum) != (past.of, past.by, past.sum):
                raise RemitError(f"Two tools give the past {past.name} another of, by or sum.")
            _check(past, reader, tools)


def _check(past: PastSpec, reader: ToolSpec, tools: Mapping[str, ToolSpec]) -> None:
    about = f"The past {past.name}"
    if missing := [name for name in past.of if name not in tools]:
        raise RemitError(f"{about}: there is no tool {missing[0]}. There are: {', '.join(tools)}.")
    for tool in (reader, *(tools[name] for name in past.of)):
        if tool.safety == "read" or tool.domain:
            raise RemitError(f"{about} is for writes that a worker makes, and {tool.name} is none.")
    for source in (tools[name] for name in past.of):
        for theirs, ours in zip(past.by, past.matching, strict=True):
            if _form(about, source, theirs) != _form(about, reader, ours):
                raise RemitError(
                    f"{about}: {theirs} of {source.name} and {ours} of {reader.name} have "
                    "different types, so no value would match. Give them one type."
                )
        if past.sum:
            _form(about, source, past.sum)
            kinds = Contract(source).kinds_of(past.sum)
            if kinds != {"integer"} and ("decimal" not in kinds or kinds & {"string", "null"}):
                raise RemitError(f"{about}: {past.sum} must be an int or a Decimal.")
    if past.sum:
        _require_one_currency(about, past, past.sum, [tools[name] for name in past.of])


def _require_one_currency(about: str, past: PastSpec, path: str, sources: list[ToolSpec]) -> None:
    declared = [Contract(tool).declared_currency(path) for tool in sources]
    if any(it != declared[0] for it in declared):
        raise RemitError(f"{about} would add unlike amounts: its tools give {path} two currencies.")
    if isinstance(declared[0], dict):
        field = "facts." * path.startswith("facts.") + declared[0]["field"]
        if field not in past.by:
            raise RemitError(f"{about} would add one currency to another. Add {field} to its by.")


def _form(about: str, tool: ToolSpec, path: str) -> str:
    if (form := field_form(tool, path)) is None:
        raise RemitError(f"{about}: {tool.name} has no field {path}.")
    contract = Contract(tool)
    whole = contract.facts_schema if path.startswith("facts.") else contract.schema
    if has_secrets_in(whole.get("properties", {}).get(path.removeprefix("facts."), {}), whole):
        raise RemitError(f"{about}: {path} holds a secret, and Remit cannot compare secrets.")
    return form
