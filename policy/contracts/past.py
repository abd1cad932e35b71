"""`context.past`: its Cedar type for each tool."""

from collections.abc import Mapping

from remit.policy.contracts.cedar_types import Shape, shape_of
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.hints import IS_DECIMAL
from remit.schemas.hashing import Json
from remit.schemas.past import PastSpec

_INTEGER = {"type": "integer"}
_DECIMAL = {"type": "string", IS_DECIMAL: True}
_TIME = {"anyOf": [{"type": "string", "format": "date-time"}, {"type": "null"}]}


def shape_of_past(tool: Contract, tools: Mapping[str, Contract]) -> Shape:
    return shape_of(_record({past.name: _figures(past, tools) for past in tool.spec.past}))


def sums_decimals(past: PastSpec, tools: Mapping[str, Contract]) -> bool:
    return any(tools[name].kinds_of(past.sum) != {"integer"} for name in past.of if past.sum)


def _figures(past: PastSpec, tools: Mapping[str, Contract]) -> Json:
    figures = {
        "known": {"type": "boolean"},
        "count": _INTEGER,
        "in_flight": _INTEGER,
        "last": _TIME,
    }
    if past.sum:  # Cedar cannot add decimals, so it is also given the sum with this call
        amount = _DECIMAL if sums_decimals(past, tools) else _INTEGER
        figures |= {"sum": amount, "sum_with_this": amount}
    return _record(figures)


def _record(members: Mapping[str, Json]) -> Json:
    return {"type": "object", "properties": members, "required": list(members)}
