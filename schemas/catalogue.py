"""Every version of every framed record, by the schema id that is written in front of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module, resources
from typing import Any

from remit.schemas.avro_schemas import avro_record, format_needed, formats_of
from remit.schemas.hashing import Json
from remit.schemas.model import FRAMED, Model

IDS_PER_VERSION = 1000  # version 2 of the record with id 17 has the id 1017


@dataclass(frozen=True)
class Schema:
    id: int
    model: type[Model]
    type: str
    version: int
    format: int  # the first that has this version

    @cached_property
    def avro(self) -> Json:
        record = avro_record(self.model, self.format, written=set())
        return {"id": self.id, "version": self.version} | record

    @cached_property
    def parsed(self) -> Any:
        import fastavro  # slow to load, and most processes never need it

        return fastavro.parse_schema(self.avro)


def _versions(model: type[Model]) -> Iterator[Schema]:
    """A record gets a version for each format that added a field to it."""
    first_id, since = FRAMED[model]
    formats = sorted({since, *(each for each in formats_of(model) if each > since)})
    for earlier, format in enumerate(formats):
        id = first_id + earlier * IDS_PER_VERSION
        yield Schema(id, model, f"remit.{model.stored_as}", earlier + 1, format)


for _file in sorted((resources.files("remit.schemas") / "avro").iterdir(), key=str):
    import_module(f"remit.schemas.{_file.name.removesuffix('.avsc')}")

VERSIONS = {model: list(_versions(model)) for model in FRAMED}
BY_ID = {schema.id: schema for versions in VERSIONS.values() for schema in versions}
assert len(BY_ID) == sum(map(len, VERSIONS.values())), "a schema id is that of a later version"
BY_TYPE = {(schema.type, schema.version): schema for schema in BY_ID.values()}
LATEST = {model: versions[-1] for model, versions in VERSIONS.items()}


def schema_for(value: Model) -> Schema:
    """The oldest version that holds the value, so that as many releases as possible can read it."""
    versions = VERSIONS[type(value)]
    if len(versions) == 1:
        return versions[0]
    needed = format_needed(value)
    return next(schema for schema in versions if schema.format >= needed)
