"""Every Avro schema, by the id that is written in front of its records.

The `.avsc` files are the source of truth. Each holds a list of records; one that is ever framed
has an `id`, fixed for good, and a `version`.
"""

import json
from dataclasses import dataclass
from importlib import import_module, resources
from typing import Any

import fastavro

from remit.schemas.hashing import Json
from remit.schemas.model import MODELS, Model


@dataclass(frozen=True, slots=True)
class Schema:
    id: int
    model: type[Model]
    type: str
    version: int
    avro: Json
    parsed: Any


def _records() -> list[Json]:
    records = []
    for file in sorted((resources.files("remit.schemas") / "avro").iterdir(), key=str):
        import_module(f"remit.schemas.{file.name.removesuffix('.avsc')}")
        records += json.loads(file.read_bytes())
    return records


def _standalone(node: Json, named: dict[str, Json], seen: set[str]) -> Json:
    """The schema with each record that it names written out where it first appears."""
    match node:
        case str() if node in named and node not in seen:
            return _standalone(named[node], named, seen)
        case list():
            return [_standalone(branch, named, seen) for branch in node]
        case {"type": "array", "items": items}:
            return node | {"items": _standalone(items, named, seen)}
        case {"type": "record", "name": name, "fields": fields}:
            seen.add(name)
            fields = [f | {"type": _standalone(f["type"], named, seen)} for f in fields]
            return node | {"namespace": "remit", "fields": fields}
        case _:
            return node


def _load() -> dict[int, Schema]:
    records = sorted(_records(), key=lambda record: record.get("version", 0))
    named = {record["name"]: record for record in records}
    schemas: dict[int, Schema] = {}
    for record in records:
        if "id" in record:
            number, name, avro = record["id"], record["name"], _standalone(record, named, set())
            assert number not in schemas, f"schema id {number} is used twice"
            parsed = fastavro.parse_schema(avro)
            schemas[number] = Schema(
                number, MODELS[name], f"remit.{name}", record["version"], avro, parsed
            )
    return schemas


BY_ID = _load()
BY_TYPE = {(schema.type, schema.version): schema for schema in BY_ID.values()}
LATEST = {schema.model: schema for schema in BY_ID.values()}
