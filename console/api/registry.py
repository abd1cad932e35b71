"""The read routes of a Confluent schema registry, so that stock deserializers work.

The schemas are those in the package, and the same for everyone, so these routes need no key.
Schema ids are inside signed records, so they can never change to suit another registry.
"""

import json
from functools import cache
from typing import Annotated, Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from fastavro.schema import to_parsing_canonical_form
from pydantic import BaseModel, Field

from remit.console.api.routing import Shared
from remit.schemas.catalogue import BY_ID, BY_TYPE, Schema

_MOST_SCHEMA_CHARS = 100_000
_TOPICS = {
    "commands": "remit.Command",
    "events": "remit.Decision",
    "outbox": "remit.Order",
    "control": "remit.ControlRecord",
}


class RegistryResponse(JSONResponse):
    media_type = "application/vnd.schemaregistry.v1+json"


router = APIRouter(
    prefix="/registry",
    tags=["registry"],
    default_response_class=RegistryResponse,
    generate_unique_id_function=lambda route: f"registry_{route.name}",
)


class SchemaLookup(BaseModel):
    text: Annotated[str, Field(alias="schema", max_length=_MOST_SCHEMA_CHARS)]


def failure(code: int, message: str) -> RegistryResponse:
    """A registry's error codes begin with their status."""
    return RegistryResponse({"error_code": code, "message": message}, code // 100)


def _missing(code: int, what: str) -> RegistryResponse:
    return failure(code, f"{what} not found")


def known_subjects(backend: Shared) -> dict[str, dict[int, Schema]]:
    """Each record under its own name, and each topic's under TOPIC-value too."""
    subjects: dict[str, dict[int, Schema]] = {}
    for (name, version), schema in BY_TYPE.items():
        subjects.setdefault(name, {})[version] = schema
    namespace = backend.client.settings.namespace
    return subjects | {f"{namespace}.{at}-value": subjects[name] for at, name in _TOPICS.items()}


@router.get("/schemas/types")
async def schema_types() -> Any:
    return ["AVRO"]


@router.get("/schemas/ids/{id}")
async def schema(id: int) -> Any:
    return {"schema": json.dumps(BY_ID[id].avro)} if id in BY_ID else _missing(40403, "Schema")


@router.get("/schemas/ids/{id}/versions")
async def uses_of_schema(backend: Shared, id: int) -> Any:
    if id not in BY_ID:
        return _missing(40403, "Schema")
    version = BY_ID[id].version
    using = (name for name, has in known_subjects(backend).items() if has.get(version) is BY_ID[id])
    return [{"subject": name, "version": version} for name in using]


@router.get("/subjects")
async def subjects(backend: Shared) -> Any:
    return sorted(known_subjects(backend))


@router.get("/subjects/{subject}/versions")
async def versions(backend: Shared, subject: str) -> Any:
    return sorted(known_subjects(backend).get(subject, ())) or _missing(40401, "Subject")


@router.get("/subjects/{subject}/versions/{version}")
async def version_of_subject(backend: Shared, subject: str, version: str) -> Any:
    if not (known := known_subjects(backend).get(subject)):
        return _missing(40401, "Subject")
    named = {str(number): each for number, each in known.items()}
    named["latest"] = named["-1"] = known[max(known)]
    if not (found := named.get(version)):
        return _missing(40402, "Version")
    return _registered(subject, found)


@router.post("/subjects/{subject}")
async def look_up(backend: Shared, subject: str, asked: SchemaLookup) -> Any:
    """Which version a schema is. Kafka Connect's converter and stock serializers ask this."""
    if not (known := known_subjects(backend).get(subject)):
        return _missing(40401, "Subject")
    try:  # each library writes a schema out in its own way
        shape = to_parsing_canonical_form(json.loads(asked.text))
    except Exception:  # fastavro's parser raises errors of every kind
        return failure(42201, "Invalid schema")
    found = next((each for each in known.values() if _shape(each.id) == shape), None)
    return _registered(subject, found) if found else _missing(40403, "Schema")


@cache
def _shape(id: int) -> str:
    return to_parsing_canonical_form(BY_ID[id].parsed)


def _registered(subject: str, found: Schema) -> dict[str, Any]:
    text = json.dumps(found.avro)
    return {"subject": subject, "id": found.id, "version": found.version, "schema": text}


@router.get("/config")
async def compatibility() -> Any:
    return {"compatibilityLevel": "FULL_TRANSITIVE"}
