"""What the bodies of requests have in common."""

from typing import Annotated, Any

from fastapi import Path
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from remit.schemas.hashing import Json, canonical


def _storable(value: Json) -> Json:
    canonical(value)  # refuses deep nesting, NaN and huge integers, by name
    return value


Value = Annotated[Any, AfterValidator(_storable)]
Object = Annotated[dict[str, Any], AfterValidator(_storable)]
Name = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
Text = Annotated[str, Field(max_length=2000)]
Number = Annotated[int, Field(ge=0, le=2**53 - 1, strict=True)]
OperationKey = Annotated[str, Path(pattern=r"^[0-9a-f]{32}$")]


class Body(BaseModel):
    """A misspelt field is an error: ignored, it could turn an edit into a plain approval."""

    model_config = ConfigDict(extra="forbid")
