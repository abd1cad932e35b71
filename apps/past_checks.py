"""Checking declared pasts against the tools that they name."""

from collections.abc import Mapping, Sequence

from remit.policy.contracts.contract import Contract
from remit.policy.contracts.forms import field_form
from remit.schemas.control import ToolSpec
from remit.schemas.errors import RemitError
from remit.schemas.past import PastSpec
from remit.storage.secret_fields import has_secrets_in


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
