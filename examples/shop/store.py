"""The shop's data: a catalogue that never changes, and stores that each change a copy of it."""

import hashlib
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Literal

import rfc8785

Table = Literal["users", "orders", "products"]
Record = dict[str, Any]
Catalogue = Mapping[Table, Mapping[str, Record]]

TABLES: tuple[Table, ...] = ("users", "orders", "products")


class Refusal(Exception):
    """The shop declines a call, and has changed nothing."""


class Store:
    """One shop's database. It shares the catalogue, and copies a record on its first edit."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._edited: dict[Table, dict[str, Record]] = {table: {} for table in TABLES}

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
