"""The bases of everything that has an Avro schema."""

import re
from collections.abc import Callable
from typing import Annotated, ClassVar, NamedTuple, TypeVar

import msgspec

from remit.schemas.errors import RemitError

# No control characters: names reach terminals, headers and logs.
NAME = r"\A[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,256}\Z"
_NAME = re.compile(NAME)
Name = Annotated[str, msgspec.Meta(pattern=NAME)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]

MODELS: dict[str, type["Model"]] = {}


class Model(msgspec.Struct, frozen=True, gc=False):
    stored_as: ClassVar[str]  # its Avro name: the class's, unless it was renamed after a release

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.stored_as = vars(cls).get("stored_as", cls.__name__)
        if cls.__module__.startswith("remit.schemas.") and cls.__module__ != __name__:
            assert cls.stored_as not in MODELS, f"two models are named {cls.stored_as}"
            MODELS[cls.stored_as] = cls


M = TypeVar("M", bound=Model)
FRAMED: dict[type[Model], tuple[int, int]] = {}  # each one's first schema id, and first format


class Since(NamedTuple):
    """Marks a field that a later format added: `name: Annotated[str, Since(2)] = ""`."""

    format: int


def schema(id: int, *, since: int = 1) -> Callable[[type[M]], type[M]]:
    """Give a record that is stored by itself its schema id, which is fixed for good."""

    def register(model: type[M]) -> type[M]:
        assert all(id != taken for taken, _ in FRAMED.values()), f"schema id {id} is used twice"
        FRAMED[model] = id, since
        return model

    return register


class Intent(Model, frozen=True):
    """The body of a command."""

    # A report is worth having however late it comes, and harmless to repeat.
    outlives_expiry: ClassVar[bool] = False


class Event(Model, frozen=True):
    """Something that a decision made true."""


class Change(Model, frozen=True):
    """The body of a control record."""


def checked_name(name: str, what: str) -> str:
    if not (isinstance(name, str) and _NAME.match(name)):
        raise RemitError(f"A {what}'s name is 1 to 256 characters, and none a control character.")
    return name
