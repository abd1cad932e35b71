"""An app's own views: pure folds over each session's events."""

import inspect
import operator
import re
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from types import GenericAlias, UnionType
from typing import Any, Generic, TypeVar

import msgspec
import pydantic
from pydantic_core import to_jsonable_python

from remit.apps.events import AppEvents
from remit.schemas.catalogue import BY_TYPE
from remit.schemas.errors import RemitError
from remit.schemas.model import Event

S = TypeVar("S")

BUILT_IN = ("sessions", "operations", "inbox", "gauges")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,127}")
_SORTED = msgspec.json.Encoder(order="deterministic", enc_hook=to_jsonable_python)


@dataclass(frozen=True)
class ViewEvent:
    """One event, with the decision that made it. `at_ms` is the only clock that a fold may read."""

    type: str
    version: int
    session: str
    sequence: int
    at_ms: int
    actor: str
    _open: Callable[[], Any] = field(repr=False, compare=False)
    _open_operation: Callable[[], Any] = field(default=lambda: None, repr=False, compare=False)

    @cached_property
    def operation(self) -> dict[str, Any] | None:
        """In a view with `by`: the `tool`, `args` and `facts` of the call that this is about."""
        return typing.cast(dict[str, Any] | None, self._open_operation())

    @cached_property
    def data(self) -> Any:
        """A `remit.*` event's fields with payloads opened, or the app's own event, upcast."""
        return self._open()


Fold = Callable[[S | None, ViewEvent], S | None]


class View(Generic[S]):
    """One version of a view. Its fold's return annotation says what a state is.

    With `by`, a session has a state for each value of that field.
    """

    def __init__(
        self,
        fold: Fold[S],
        version: int,
        name: str | None,
        types: Iterable[str] | None,
        by: str | None = None,
        merge: Callable[[S, S], S] | None = None,
    ) -> None:
        self.by, self.merge = by, merge or typing.cast(Callable[[S, S], S], operator.add)
        self.fold, self.version, self.name = fold, version, name or fold.__name__
        self.types = None if types is None else frozenset([types] if type(types) is str else types)
        self.app_events: Callable[[], AppEvents] = lambda: AppEvents("", ())
        if not _NAME.fullmatch(self.name) or self.name in BUILT_IN:
            raise RemitError(f"{self.name!r} cannot name a view. Give it another with name=...")
        if type(version) is not int or version < 1:
            raise RemitError(f"The version of the view {self.name} must be a whole number from 1.")
        if inspect.iscoroutinefunction(fold) or len(inspect.signature(fold).parameters) != 2:
            raise RemitError(f"A fold is a plain function: def {fold.__name__}(state, event).")
        if merge and not by:
            raise RemitError(f"The view {self.name} has a merge, so give it by=FIELD.")
        if by and not merge and not all(hasattr(it, "__add__") for it in self._kinds()):
            raise RemitError(
                f"The states of {self.name} cannot be added with +. Give it merge=, a function "
                "that makes one state of two sessions' states."
            )
        events = {schema.type for schema in BY_TYPE.values() if issubclass(schema.model, Event)}
        for each in self.types or ():
            if each not in events and (each.startswith("remit.") or "." not in each):
                raise RemitError(
                    f"The view {self.name} asks for {each}, which is no event type. "
                    "Types are written in full, as in remit.Executed."
                )

    def _kinds(self) -> list[Any]:
        returns = typing.get_type_hints(self.fold).get("return", Any)
        is_union = typing.get_origin(returns) in (typing.Union, UnionType)
        kinds = typing.get_args(returns) if is_union else [returns]
        return [typing.get_origin(it) or it for it in kinds if it is not type(None)]

    @cached_property
    def _adapter(self) -> pydantic.TypeAdapter[Any]:
        state = typing.get_type_hints(self.fold).get("return", Any)
        whole: Any = GenericAlias(dict, (str, state)) if self.by else state
        return pydantic.TypeAdapter(whole)

    def dump(self, state: Any) -> bytes:
        """Sets and the keys of mappings are sorted, so equal states are equal bytes."""
        plain = self._adapter.dump_python(state, by_alias=True, round_trip=True, warnings="error")
        return _SORTED.encode(plain)

    def load(self, stored: bytes) -> Any:
        return self._adapter.validate_json(stored)
