"""The shop's data: a catalogue that never changes, and stores that each change a copy of it."""

import hashlib
import json
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

import rfc8785

Table = Literal["users", "orders", "products"]
Record = dict[str, Any]
Catalogue = Mapping[Table, Mapping[str, Record]]

FIELDS: dict[Table, set[str]] = {
    "users": {"name", "address", "email", "payment_methods", "orders"},
    "orders": {"order_id", "user_id", "address", "items", "status", "payment_history"},
    "products": {"name", "product_id", "variants"},
}


class Refusal(Exception):
    """The shop declines a call, and has changed nothing."""


class BadCatalogue(Exception):
    """A folder does not hold a catalogue."""


def load_catalogue(folder: Path) -> Catalogue:
    """Read users.json, orders.json and products.json, each an object of records keyed by id."""
    return {table: _load_table(folder / f"{table}.json", FIELDS[table]) for table in FIELDS}


def _load_table(path: Path, fields: set[str]) -> dict[str, Record]:
    try:
        records = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise BadCatalogue(f"Cannot read {path} as UTF-8 JSON: {error}") from error
    if not isinstance(records, dict):
        raise BadCatalogue(f"{path} must hold one object of records, keyed by id.")
    for key, record in records.items():
        if missing := fields.difference(record if isinstance(record, dict) else ()):
            raise BadCatalogue(f"In {path}, {key!r} needs {', '.join(sorted(missing))}.")
    return records


class Store:
    """One shop's database. It shares the catalogue, and copies a record on its first edit."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._edited: dict[Table, dict[str, Record]] = {table: {} for table in FIELDS}

    def all(self, table: Table) -> dict[str, Record]:
        return {**self._catalogue[table], **self._edited[table]}

    def get(self, table: Table, key: str) -> Record:
        """A record to look at. Only one that came from `edit` may be changed."""
        record = self._edited[table].get(key) or self._catalogue[table].get(key)
        if record is None:
            raise Refusal(f"there is no {table.removesuffix('s')} {key!r}")
        return record

    def edit(self, table: Table, key: str) -> Record:
        if key not in self._edited[table]:
            self._edited[table][key] = deepcopy(self.get(table, key))
        return self._edited[table][key]

    def changes(self) -> Catalogue:
        """The records that differ from the catalogue's, by table and id."""
        return {
            table: {
                key: deepcopy(record)
                for key, record in edited.items()
                if record != self._catalogue[table][key]
            }
            for table, edited in self._edited.items()
        }

    def digest(self) -> str:
        """Equal for two stores of one catalogue exactly when their records are equal."""
        changes: Any = self.changes()
        return hashlib.sha256(rfc8785.dumps(changes)).hexdigest()
