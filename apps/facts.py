"""What a tool's facts function returns, as the JSON that its declared type's schema describes."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import pydantic
from pydantic_core import PydanticSerializationError, SchemaValidator

from remit.apps.signatures import first_of, steady
from remit.apps.spelling import joined, reader_of_output
from remit.kernel.tools import Refused
from remit.schemas.hashing import Json, canonical


class FactsType:
    def __init__(self, declared: Any) -> None:
        self._declared = declared
        self.adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(declared)

    def as_json(self, found: object) -> Json:
        """Each field is under the name that policy knows. Whatever else was returned is kept."""
        as_returned = steady(found)
        return joined(steady(self._written(found, as_returned)), as_returned)

    def _written(self, found: object, as_returned: Json) -> object:
        if self._declared in type(found).__mro__:
            with suppress(PydanticSerializationError):  # a dataclass may hold anything
                return self.adapter.dump_python(found, by_alias=True, warnings="error")
        under_any_name = joined(as_returned, steady(found, by_alias=False))
        is_doubled = under_any_name != as_returned  # a second name is no undeclared field
        try:
            data = canonical(under_any_name)
            typed = self._reader.validate_json(data, extra="ignore" if is_doubled else None)
        except pydantic.ValidationError as error:
            raise Refused(f"The facts are not of their declared type: {first_of(error)}") from None
        return self.adapter.dump_python(typed, by_alias=True, exclude_unset=True)

    @cached_property
    def _reader(self) -> SchemaValidator:
        return reader_of_output(self.adapter)
