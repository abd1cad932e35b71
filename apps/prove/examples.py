"""A value that fits a schema, for each field that no rule cares about. It is only a guess."""

import math
import re
from contextlib import suppress
from random import Random

from remit.policy.contracts.json_schema import Branch, Reading
from remit.schemas.hashing import Json
from remit.storage.secret_fields import HIDDEN

_MAX_DEPTH = 8
_BY_FORMAT = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "email": "someone@example.com",
    "password": HIDDEN,
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def example_of(reading: Reading, depth: int = _MAX_DEPTH) -> Json:
    branch = next((it for it in reading.branches if it["type"] != {"null"}), None)
    if branch is None or not depth:
        return None
    if given := [it for it in (*branch.get("examples", ()), *reading.choices) if it is not None]:
        return given[0]
    if "decimal" in reading.kinds:
        return str(_number(branch))
    if "object" in branch["type"] and ("properties" in branch or "string" not in branch["type"]):
        return filled({}, reading, depth)
    if "string" in branch["type"]:
        return _text(branch)
    if "array" in branch["type"]:
        places = reading.places or [reading.items] * branch.get("minItems", 0)
        return [example_of(place, depth - 1) for place in places]
    return _number(branch) if "integer" in branch["type"] else False


def filled(given: dict[str, Json], reading: Reading, depth: int = _MAX_DEPTH) -> dict[str, Json]:
    """With what is still required, by the branch of a union that the given fields suit best."""

    def misfits(branch: Branch) -> int:
        declared = branch.get("properties", {})
        stated = ((declared.get(name, {"enum": []}), it) for name, it in given.items())
        listing = ((own, it) for own, it in stated if isinstance(own, dict))
        return sum(it not in own.get("enum", [own.get("const", it)]) for own, it in listing)

    objects = (branch for branch in reading.branches if "object" in branch["type"])
    branch = min(objects, key=misfits, default={})
    declared = branch.get("properties", {})
    needed = (name for name in branch.get("required", ()) if name in declared and name not in given)
    whole = given | {it: example_of(Reading(declared[it], reading), depth - 1) for it in needed}
    return {name: whole[name] for name in (*branch.get("required", ()), *whole) if name in whole}


def _number(branch: Branch) -> int:
    least: float = max(branch.get("minimum", 1), branch.get("exclusiveMinimum", 0) + 1, 1)
    most: float = min(branch.get("maximum", math.inf), branch.get("exclusiveMaximum", math.inf) - 1)
    return math.floor(min(math.ceil(least), most))


def _text(branch: Branch) -> str:
    from rstr.xeger import Xeger  # it comes with the solver

    if "pattern" in branch:
        with suppress(re.error, LookupError, ValueError):
            return Xeger(Random(0)).xeger(branch["pattern"])
    plain = "example".ljust(branch.get("minLength", 0), "x")[: branch.get("maxLength")]
    return _BY_FORMAT.get(branch.get("format", ""), plain)
