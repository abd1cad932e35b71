"""A tool: its function, its companions, and what it promises about its receiver."""

import inspect
import json
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar, Unpack, cast, overload

import msgspec
import pydantic
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaValidator

from remit.apps.approvers import checked_approvers
from remit.apps.facts import FactsType
from remit.apps.limits import Fields
from remit.apps.past import specs_of
from remit.apps.personal import checked_marks
from remit.apps.settlements import Endpoint, Signature, checked_signature
from remit.apps.signatures import Arguments, Callback, Function, describing, steady
from remit.apps.spelling import Hinted, reader_of_output
from remit.kernel.tools import Options
from remit.policy.contracts.hints import LABEL, RETURNS, UPCASTS
from remit.schemas.control import UNDO_SUFFIX, Receiver, Safety, ToolSpec
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, digest

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Awaitable[object]])


_INHERITED_BY_UNDO = ("version", "upcasts", "schema", "surface", "timeout", "settle", "attempts")
_LEAST = {"timeout": 0.001, "approval_wait": 0.001, "rate": 1e-6, "attempts": 1, "concurrency": 1}
_LEAST["facts_max_age"] = 2  # clocks may differ by a second
_LEAST |= {"confirm_within": 1, "poll_every": 1}
_MOST = 10**9


class Tool(Generic[P, R]):
    """Made by an app's decorators. It cannot be called: only a worker runs it, under a grant."""

    def __init__(self, function: Function, safety: Safety, options: Options) -> None:
        options = cast(Options, {name: it for name, it in options.items() if it is not None})
        self.run = Callback(function)
        self.name = options.get("name", self.run.name)
        with describing(f"the result of {self.name}"):  # now, and not after its first effect
            self.result_type: pydantic.TypeAdapter[R] = pydantic.TypeAdapter(self.run.returns)
        self.safety, self.options = safety, options
        self.description = inspect.getdoc(function) or ""
        self.arguments = Arguments(self.run, options.get("schema"))
        self.prober: Callback | None = None
        self.is_fenced = False
        self.fact_finder: Callback | None = None
        self.poller: Callback | None = None
        self.endpoints: list[Endpoint] = []
        self.undoer: Tool[P, Any] | None = None
        self._check_options()

    def probe(self, function: F) -> F:
        """Look the write up by `op.key`. Return its result, or None if it is absent."""
        self.prober = self._companion(function, "a probe", writes_only=True)
        if self.prober.returns is type(None):
            raise RemitError(
                f"{self.prober.name} can only return None, which means absent, so every write in "
                "doubt would be sent again. Return something else when it is found."
            )
        return function

    def fence(self, function: F) -> F:
        """A probe that first bars every attempt up to `op.attempt` from ever landing."""
        self.is_fenced = True
        return self.probe(function)

    def facts(self, function: F) -> F:
        """Fetch what policy must not take the agent's word for. Return a model or a TypedDict."""
        self.fact_finder = self._companion(function, "facts", writes_only=False)
        return function

    def poll(self, function: F) -> F:
        """Ask how an accepted write stands. Return `Confirm`, `Bounce`, or None for not yet."""
        self._require_finishing_later("a poll")
        self.poller = self._companion(function, "a poll", writes_only=True)
        return function

    def callback(self, signature: Signature) -> Callable[[F], F]:
        """Read what the receiver posts to `/callbacks/NAME`, where NAME is the function's."""
        self._require_finishing_later("a callback")
        checked = checked_signature(self.name, signature)

        def register(function: F) -> F:
            self.endpoints.append(Endpoint(cast(Any, function), checked))
            return function

        return register

    def _require_finishing_later(self, what: str) -> None:
        if "confirm_within" not in self.options:
            raise RemitError(
                f"{self.name} is done when it returns, so it has no use for {what}. "
                "If its receiver finishes later, give it confirm_within=SECONDS."
            )

    @overload
    def undo(self, function: Function, /) -> "Tool[P, Any]": ...
    @overload
    def undo(self, /, **options: Unpack[Options]) -> Callable[[Function], "Tool[P, Any]"]: ...
    def undo(self, function: Function | None = None, /, **options: Unpack[Options]) -> Any:
        """Reverse the write. The undo is a tool too, so it can have a probe of its own."""

        def register(function: Function) -> Tool[P, Any]:
            if self.name.endswith(UNDO_SUFFIX):
                raise RemitError(f"{self.name} is an undo, and cannot have one of its own.")
            self._companion(function, "an undo", writes_only=True)
            own = {
                name: value for name, value in self.options.items() if name in _INHERITED_BY_UNDO
            }
            merged = cast(Options, own | options | {"name": self.name + UNDO_SUFFIX})
            self.undoer = Tool(function, self.safety, merged | {"schema": self.arguments.schema})
            self.undoer.arguments = self.arguments
            return self.undoer

        return register(function) if function else register

    @property
    def receiver(self) -> Receiver:
        if self.prober:
            return "fence" if self.is_fenced else "lookup"
        return "idempotent" if self.options.get("idempotent") else "none"

    def read_result(self, data: bytes) -> R:
        """A result is recorded as its type writes it, which may not be how that type reads."""
        return cast(R, self._result_reader.validate_json(data))

    def facts_as_json(self, found: object) -> Json:
        return self._facts_type.as_json(found) if self.fact_finder else steady(found)

    @cached_property
    def result_schema(self) -> Json:
        try:
            return self.result_type.json_schema(mode="serialization")
        except pydantic.PydanticUserError:  # a type may read JSON and have no schema for it
            return {}

    @cached_property
    def _result_reader(self) -> SchemaValidator:
        return reader_of_output(self.result_type)

    @cached_property
    def _facts_type(self) -> FactsType:
        assert self.fact_finder
        return FactsType(self.fact_finder.returns)

    def spec(self, time_zone: str = "UTC") -> ToolSpec:
        """`time_zone` is for the limits that name none."""
        options, window = self.options, self.options.get("idempotent", False)
        facts = self._facts_schema()
        schemas = _text(self.arguments.schema), "" if facts is None else _text(facts)
        hinted_facts = self._facts_schema(Hinted)
        fields = Fields(self.name, self.arguments.hinted_schema, hinted_facts or {})
        identity = (self.name, self.safety, self.receiver, options.get("version", ""))
        return ToolSpec(
            name=self.name,
            version=digest("remit.tool", *identity, *schemas)[:6].hex(),
            description=self.description,
            safety=self.safety,
            surface=options.get("surface", "world" if self.safety == "internal" else "external"),
            receiver=self.receiver,
            args_schema=_text(self.arguments.hinted_schema | self._result_hint() | self._labels()),
            facts_schema=None if facts is None else _text(hinted_facts),
            groups=tuple(options.get("groups", ())),
            timeout_ms=_ms(options.get("timeout", 30)),
            settle_ms=_ms(options.get("settle", 30)),
            window_ms=None if isinstance(window, bool) else _ms(window),
            attempts=options.get("attempts", 5),
            approval_ms=_ms(options.get("approval_wait", 7 * 86_400)),
            approvers=checked_approvers(self.name, options, self.arguments.schema, facts or {}),
            cost=options.get("cost"),
            limits=fields.limits(options, time_zone),
            untrusted=options.get("untrusted", False),
            facts_max_age_ms=_ms(options.get("facts_max_age", 10)),
            undoable=self.undoer is not None,
            past=specs_of(self.name, options.get("past", ())),
            confirm_ms=_ms(options["confirm_within"]) if "confirm_within" in options else None,
            poll_ms=_ms(options.get("poll_every", 3600)) if self.poller else None,
            has_personal=checked_marks(
                self.name, self.arguments.schema, facts or {}, self.result_schema
            ),
        )

    def _labels(self) -> dict[str, Json]:
        labels = {LABEL: self.options.get("version"), UPCASTS: self.options.get("upcasts")}
        return {hint: it for hint, it in labels.items() if it}

    def _result_hint(self) -> dict[str, str]:
        """Only a write can be in doubt, and so be given its result by a human."""
        if self.safety == "read" or self.run.returns in (Any, type(None)):
            return {}
        try:
            schema = self.result_type.json_schema(mode="serialization", schema_generator=Hinted)
        except pydantic.PydanticUserError:  # a type may read JSON and have no schema for it
            return {}
        return {RETURNS: _text(schema)}

    def _facts_schema(self, generator: type[GenerateJsonSchema] = GenerateJsonSchema) -> Json:
        if self.fact_finder is None:
            return None
        with describing(f"the facts of {self.name}"):
            adapter = self._facts_type.adapter
            schema = adapter.json_schema(mode="serialization", schema_generator=generator)
        if "properties" not in schema:
            raise RemitError(
                f"{self.fact_finder.name} must declare that it returns a pydantic model, "
                "a dataclass or a TypedDict, so that policy can be checked against it."
            )
        return schema

    def _companion(self, function: Function, what: str, *, writes_only: bool) -> Callback:
        if writes_only and self.safety == "read":
            raise RemitError(f"{self.name} only reads, so it has no use for {what}.")
        callback = Callback(function)
        if self.arguments.are_typed:
            callback.require_arguments_of(self.run)
        return callback

    def _check_options(self) -> None:
        if self.safety == "read" and "confirm_within" in self.options:
            raise RemitError(f"{self.name} only reads, so it has nothing to confirm.")
        for name, value in self.options.items():
            if name not in Options.__annotations__:
                raise RemitError(f"{self.name}: there is no option called {name}.")
            if name == "past":
                specs_of(self.name, value)
                continue
            try:
                msgspec.convert(msgspec.to_builtins(value), Options.__annotations__[name])
            except (msgspec.ValidationError, TypeError) as error:
                raise RemitError(f"{self.name}: {name}={value!r} will not do. {error}.") from None
            least = _LEAST.get(name, 0)
            if isinstance(value, int | float) and not least <= value <= _MOST:
                raise RemitError(f"{self.name}: {name} must be from {least} to {_MOST:,}.")


def _text(schema: Json) -> str:
    return json.dumps(schema, sort_keys=True)


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
