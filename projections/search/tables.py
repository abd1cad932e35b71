"""Every match of a search, as CSV or as JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal

import msgspec

from remit.projections.search.finding import Search
from remit.projections.search.matches import Match
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json

Form = Literal["csv", "jsonl"]

MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}
MAX_COLUMNS = 1000

_SPREAD = ("args", "facts")  # a column for each of their fields
_FIXED = [it for it in Match.__dataclass_fields__ if it not in (*_SPREAD, "currencies", "result")]
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")  # as a spreadsheet would keep it
_SIGN = r"[-=+@\uff0d\uff1d\uff0b\uff20]"
_FORMULA = rf"[\s\x00-\x1f]*{_SIGN}|[\t\r\n]"
_MANGLED = r"[0-9]+([eE][-+]?[0-9]+)?$"  # such as 0302, 1E5, or a card number
_NOT_TEXT = re.compile(f"{_FORMULA}|{_MANGLED}")
# Where columns are split at semicolons or tabs, our quotes do not count, and a cell can begin here.
_INNER_FORMULA = re.compile(rf'([;\t\r\n][ "]*+)(?={_SIGN})')


def lines_of(search: Search, form: Form) -> Iterator[str]:
    if form not in MEDIA_TYPES:
        raise RemitError(f"{form!r} is no format. Choose csv or jsonl.")
    if form == "jsonl":
        return (json.dumps(msgspec.to_builtins(it)) + "\n" for it in search.matches())
    return _csv(search, _columns(search.matches()))


def _columns(matches: Iterable[Match]) -> list[str]:
    names: set[str] = set()
    for match in matches:
        names.update(_spread(match))
        if len(names) > MAX_COLUMNS:
            raise RemitError(f"These have over {MAX_COLUMNS:,} fields. Name a tool, or use jsonl.")
    return sorted(names)


def _csv(search: Search, columns: list[str]) -> Iterator[str]:
    yield _line([*_FIXED, *columns, "result"])
    for match in search.matches():
        spread, fixed = _spread(match), [getattr(match, name) for name in _FIXED]
        fixed[_FIXED.index("approved_by")] = ", ".join(match.approved_by)
        gone = {part: it for part in _SPREAD if isinstance(it := getattr(match, part), str)}
        cells = (spread.get(name, gone.get(name.partition(".")[0])) for name in columns)
        yield _line([*fixed, *cells, match.result])


def _spread(match: Match) -> dict[str, Json]:
    """What is erased or missing as a whole has a column of its own, which says so."""
    cells: dict[str, Json] = {}
    for part in _SPREAD:
        if isinstance(value := getattr(match, part), dict):
            cells |= {f"{part}.{name}": it for name, it in value.items()}
        elif value is not None:
            cells[part] = value
    for name, code in match.currencies.items():
        if (column := name if name.startswith("facts.") else f"args.{name}") in cells:
            cells[f"{column}.currency"] = code
    return cells


def _line(cells: list[Json]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(_cell, cells))
    return line.getvalue()


def _cell(value: Json) -> str:
    """A leading apostrophe keeps a spreadsheet from running text, or making a number of it."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    if not isinstance(value, str):
        value = "" if value is None else json.dumps(value, ensure_ascii=False)
    elif _NOT_TEXT.match(value) and not _NUMBER.fullmatch(value):
        value = f"'{value}"
    return _INNER_FORMULA.sub(r"\1'", value)
