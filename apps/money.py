"""Declaring that a `Decimal` is money."""

from dataclasses import KW_ONLY, dataclass

from pydantic import GetJsonSchemaHandler
from pydantic_core import CoreSchema

from remit.policy.contracts.currencies import is_code
from remit.policy.contracts.json_schema import CURRENCY
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json


@dataclass(frozen=True)
class Currency:
    """`Annotated[Decimal, Currency("USD")]`, or `Currency(field=NAME)` if a field has the code."""

    code: str = ""
    _: KW_ONLY
    field: str = ""

    def __post_init__(self) -> None:
        if bool(self.code) == bool(self.field) or not (self.field or is_code(self.code)):
            raise RemitError(
                'Give Currency an ISO 4217 code, as in Currency("USD"), or else the field that '
                'holds one, as in Currency(field="currency").'
            )

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        return handler(core) | {CURRENCY: self.code or {"field": self.field}}
