"""A Python function's signature, as JSON Schema and as conversions to and from JSON."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pydantic
import pydantic_core

from remit.apps.operation import Operation
from remit.apps.round_trips import is_json_text, refuses_its_own_dump, with_excluded
from remit.apps.spelling import Hinted, Speller, may_respell
from remit.kernel.tools import Refused
from remit.policy.contracts.hints import RESPELT
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.normal_form import completed, normal
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.hashing import TOO_DEEP, Json, canonical, parse
from remit.storage.personal_fields import has_personal
from remit.storage.secret_fields import has_secrets

Function = Callable[..., Awaitable[Any]]
Parameter = inspect.Parameter

_ANYTHING: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(Any)


def jsonable(value: object, *, by_alias: bool = True, round_trip: bool = False) -> Json:
    try:
        return pydantic_core.to_jsonable_python(
            value, by_alias=by_alias, round_trip=round_trip, inf_nan_mode="constants"
        )
    except UnicodeDecodeError:
        why = "its bytes are not UTF-8; send them as base64 text"
        raise RefusalError(Refusal.BAD_PAYLOAD, why) from None
    except ValueError as error:  # pydantic has no class for these, and names them variously
        if any(words in str(error) for words in ("depth exceeded", "Circular reference")):
            raise RefusalError(Refusal.BAD_PAYLOAD, TOO_DEEP) from None
        raise


def steady(value: object, *, by_alias: bool = True, round_trip: bool = False) -> Json:
    """For what is fingerprinted. A set's order differs between processes, so it is sorted."""
    plain = jsonable(value, by_alias=by_alias, round_trip=round_trip)
    rich = _ANYTHING.dump_python(value, by_alias=by_alias, round_trip=round_trip)
    return _sets_sorted(plain, rich)


def as_arguments(value: object) -> Json:
    plain = steady(value)
    plain = steady(value, round_trip=True) if refuses_its_own_dump(value) else plain
    return with_excluded(plain, value, as_arguments)


def _sets_sorted(plain: Json, rich: object) -> Json:
    if isinstance(rich, set | frozenset) and isinstance(plain, list):
        return sorted(plain, key=repr)
    if isinstance(rich, dict) and isinstance(plain, dict) and len(rich) == len(plain):
        return dict(zip(plain, map(_sets_sorted, plain.values(), rich.values()), strict=True))
    if isinstance(rich, list | tuple) and isinstance(plain, list) and len(rich) == len(plain):
        return list(map(_sets_sorted, plain, rich))
    return plain


@contextmanager
def describing(what: str) -> Iterator[None]:
    """Turn pydantic's complaint about a type into one that says whose type it is."""
    try:
        yield
    except (pydantic.PydanticUserError, NameError) as error:
        why = str(error).partition("\n")[0].partition(". Set ")[0]
        raise RemitError(f"Cannot describe {what} as JSON: {why}") from None


def first_of(error: pydantic.ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


class Callback:
    """An async function of an optional `Operation`, then a tool's arguments."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.name: str = function.__name__
        if not inspect.iscoroutinefunction(function):
            raise RemitError(
                f"{self.name} must be `async def`, so that its deadline can stop it. "
                "Wrap blocking code in asyncio.to_thread."
            )
        with describing(f"the types of {self.name}"):
            self.hints = typing.get_type_hints(function, include_extras=True)
        self.parameters = list(inspect.signature(function).parameters.values())
        self._takes_op = any(self.hints.get(p.name) is Operation for p in self.parameters[:1])
        if self._takes_op:
            del self.parameters[0]

    @property
    def returns(self) -> Any:
        return self.hints.get("return", Any)

    def __call__(self, op: Operation, args: dict[str, Any]) -> Awaitable[Any]:
        return self.function(op, **args) if self._takes_op else self.function(**args)

    def require_arguments_of(self, tool: "Callback") -> None:
        names = {parameter.name: None for parameter in tool.parameters}
        try:
            inspect.Signature(self.parameters).bind(**names)
        except TypeError as error:
            raise RemitError(
                f"{self.name} must take the arguments of {tool.name}: {error}"
            ) from None


class Respelt(Exception):
    """The tool reads the arguments as `args`, which is not the value that was judged."""

    def __init__(self, args: Json) -> None:
        self.args_as_read = args


class Arguments:
    """A tool's arguments. Given a `schema`, they pass through as plain JSON, with its defaults.

    `hinted_schema` is what a decider is given. `schema` is for agents, and names the version.
    """

    def __init__(self, callback: Callback, schema: Json = None) -> None:
        self._names = [parameter.name for parameter in callback.parameters]
        self._json_texts = [name for name in self._names if is_json_text(callback.hints.get(name))]
        self.are_typed = not schema
        self.schema: Json = schema
        self.hinted_schema: Json = schema
        self._speller: Speller | None = None
        if self.are_typed:
            with describing(f"the arguments of {callback.name}"):
                adapter = pydantic.TypeAdapter(_model_of(callback))
                self.schema = adapter.json_schema()
                self.hinted_schema = adapter.json_schema(schema_generator=Hinted)
            if may_respell(adapter):
                self.hinted_schema[RESPELT] = True
            self._speller = Speller(adapter)
        self.has_secrets, self.has_personal = has_secrets(self.schema), has_personal(self.schema)
        self._reading = Reading(self.hinted_schema)

    def dump(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Json:
        if len(args) > len(self._names) or not kwargs.keys().isdisjoint(self._names[: len(args)]):
            raise TypeError(f"the tool takes ({', '.join(self._names)})")
        plain = as_arguments(dict(zip(self._names, args, strict=False)) | kwargs)
        for name in self._json_texts:
            if not isinstance(plain.get(name), str | None):
                plain[name] = canonical(plain[name]).decode()
        return plain

    def load(self, data: bytes, *, as_judged: bool = False) -> dict[str, Any]:
        """With `as_judged`, raise `Respelt` rather than give any value but the one in `data`."""
        if self._speller is None:
            return dict(completed(parse(data), self._reading))
        try:
            model = self._speller.read(data)
        except pydantic.ValidationError as error:  # a validator that JSON Schema cannot express
            raise Refused(first_of(error)) from None
        if as_judged:
            self._require_same(self._speller, model, self._normal(parse(data)))
        values = vars(self._speller.for_the_tool(model, data)).values()
        return dict(zip(self._names, values, strict=True))

    def _require_same(self, speller: Speller, model: Any, judged: Json) -> None:
        read = self._normal(whole := speller.whole(model))
        if read == judged:
            return
        brief = speller.brief(model)
        for args in (brief, whole):
            with suppress(pydantic.ValidationError, RefusalError):
                again = speller.whole(speller.read(canonical(args)))
                if self._normal(args) == read == self._normal(again):
                    raise Respelt(args)
        if self._normal(brief) != judged:  # or only a default differs, which has no JSON form
            changed = (name for name in self._names if read.get(name) != judged.get(name))
            raise Refused(
                f"Policy cannot be shown {', '.join(changed)} as the tool would get it: a "
                "validator changes it each time it runs. Convert it in the tool's body instead."
            )

    def _normal(self, args: Json) -> Json:
        return normal(args, self._reading)


def _model_of(callback: Callback) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {}
    for number, parameter in enumerate(callback.parameters):
        name, default = parameter.name, parameter.default
        if parameter.kind not in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
            raise RemitError(
                f"{callback.name}: {name} must be an argument that can be passed by name, "
                "or come first with the type remit.Operation."
            )
        if name not in callback.hints:
            raise RemitError(f"{callback.name}: give the argument {name} a type.")
        # Under an alias, so that an argument may be called `schema`, `copy` or `_id`.
        annotation = typing.Annotated[callback.hints[name], pydantic.Field(alias=name)]  # type: ignore[name-defined]
        fields[f"f{number}"] = (annotation, ... if default is Parameter.empty else default)
    config = pydantic.ConfigDict(extra="forbid")
    return pydantic.create_model(callback.name, __config__=config, **fields)
