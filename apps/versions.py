"""An app's own types as they are stored: JSON under a name and a version."""

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import pydantic
import pydantic_core

from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json

T = TypeVar("T")

Upcaster = Callable[[Json], Json]

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


class NewerVersion(RemitError):
    """Later code wrote it. To pass over it would lose it without a word."""

    def __init__(self, name: str, version: int) -> None:
        super().__init__(f"{name} version {version} is newer than this code. Upgrade this reader.")


class Versioned(Generic[T]):
    def __init__(self, kind: type[T], name: str | None, version: int) -> None:
        self.kind, self.name, self.version = kind, name or kind.__name__, version
        if not _NAME.fullmatch(self.name):
            raise RemitError(f"{self.name!r} cannot name a type. Use letters, digits and _")
        if version < 1:
            raise RemitError(f"{self.name}: versions count from 1.")
        try:
            self._adapter = pydantic.TypeAdapter(kind)
        except pydantic.PydanticUserError:
            raise RemitError(f"{self.name} must be a pydantic model or a dataclass.") from None
        self._upcasters: dict[int, Upcaster] = {}

    def add_upcaster(self, version: int, upcaster: Upcaster) -> None:
        if not 1 <= version < self.version or version in self._upcasters:
            raise RemitError(
                f"{self.name} is at version {self.version}, and takes one upcaster "
                f"from each earlier version. It has no place for one from {version}."
            )
        self._upcasters[version] = upcaster

    def check(self) -> None:
        for version in range(1, self.version):
            if version not in self._upcasters:
                raise RemitError(
                    f"{self.name} is at version {self.version}, and the log may hold any earlier "
                    f"one. Add an upcaster: @domain.upcast({self.kind.__name__}, version={version})"
                )

    def dump(self, value: T) -> Json:
        return self._adapter.dump_python(value, mode="json", by_alias=True, warnings="error")

    def load(self, version: int, data: Any) -> T:
        if version > self.version:
            raise NewerVersion(self.name, version)
        for step in range(version, self.version):
            data = self._upcasters[step](data)
        return self._adapter.validate_json(pydantic_core.to_json(data))
