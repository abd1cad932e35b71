"""Remit's own keywords in a JSON Schema. They tell a decider what pydantic's schema leaves out.

They are no part of a tool's version, and are not shown to agents.
"""

from remit.schemas.hashing import Json

_PREFIX = "x-remit-"

IS_DECIMAL = _PREFIX + "decimal"  # whether a string holds a number
LABEL = _PREFIX + "version"  # what the tool's author gave as `version=`
UPCASTS = _PREFIX + "upcasts"  # the other labels whose open calls it may finish
OTHER_NAMES = _PREFIX + "other-names"  # from another name of a member, to the one that is declared
RESPELT = _PREFIX + "respelt"  # the tool may change a value in a way that the schema does not tell
RETURNS = _PREFIX + "returns"  # the schema of a write's result, as text


def without_hints(schema: Json) -> Json:
    if isinstance(schema, dict):
        return {key: without_hints(it) for key, it in schema.items() if not key.startswith(_PREFIX)}
    return list(map(without_hints, schema)) if isinstance(schema, list) else schema
