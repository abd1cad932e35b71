"""What may change in the schemas once a release has written records with them."""

import json

import avro.schema
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType
from fastavro.schema import to_parsing_canonical_form

from remit.schemas.catalogue import BY_ID


def present():
    """Each framed schema, written out in full. It carries its own `id` and `version`."""
    return [BY_ID[number].avro for number in sorted(BY_ID)]


def breaches(released, now):
    """Every way in which the schemas `now` break faith with one release's."""
    by_id = {}
    for schema in now:
        if by_id.setdefault(schema["id"], schema) is not schema:
            yield f"id {schema['id']} is used twice"
    for old in released:
        kept = by_id.get(old["id"])
        if kept is None:
            yield f"{_label(old)} is gone, and logs still hold its id {old['id']}"
        elif _label(kept) != _label(old):
            yield f"id {old['id']} was {_label(old)}, and is reused for {_label(kept)}"
        elif to_parsing_canonical_form(kept) != to_parsing_canonical_form(old):
            yield f"{_label(old)} has changed; keep it, and add a version with a new id"
        for new in now:
            if new["name"] == old["name"] and new["id"] != old["id"]:
                yield from _between(old, new)


def _between(old, new):
    if new["version"] == old["version"]:
        yield f"{_label(old)} has the ids {old['id']} and {new['id']}"
    for reader, writer in ((new, old), (old, new)):
        parsed = (avro.schema.parse(json.dumps(each)) for each in (reader, writer))
        found = ReaderWriterCompatibilityChecker().get_compatibility(*parsed)
        if found.compatibility is not SchemaCompatibilityType.compatible:
            why = ", ".join(sorted(found.messages))
            yield f"{_label(reader)} cannot read version {writer['version']}: {why}"


def _label(schema):
    return f"{schema['name']} version {schema['version']}"
