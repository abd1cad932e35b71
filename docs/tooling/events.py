"""docs/events.md: every event, with the type and the meaning of each field."""

import inspect
from collections.abc import Iterator
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from docs.tooling.markdown import WORDS, by_topic, page_of, summary, table
from remit.schemas.envelopes import Decision
from remit.schemas.model import FRAMED, Event, Model, Since

INTRODUCTION = """# Events

An event is something that a decision made true. Each is a class in `remit.events`, which a
[subscriber](subscribers.md) or a [view](views.md#your-own) can match on. On the topic its type is
`remit.NAME`, and it lies inside a [Decision](#decision), which says who caused it and when.
[The protocol](protocol.md) shows which command leads to which event.

- A field that ends in `_ms` is a time, in milliseconds since 1970 in UTC.
- A [Payload](#payload) is a wrapped value, which may be encrypted or lie in the blob store. A
  subscriber reads it with `open`.
- *Format 2* marks what is written only after a namespace has [switched](upgrading.md)."""


def _hints(model: type) -> dict[str, Any]:
    hints = get_type_hints(model, include_extras=True)
    return {name: hints[name] for name in model.__struct_fields__}


def _is_model(hint: Any) -> bool:
    return inspect.isclass(hint) and get_origin(hint) is None and issubclass(hint, Model)


def _type(hint: Any) -> str:
    origin, args = get_origin(hint), get_args(hint)
    if _is_model(hint):
        return f"[{hint.__name__}](#{hint.__name__.lower()})"
    if origin is None:
        return "None" if hint is NoneType else hint.__name__
    if origin is Annotated:
        return _type(args[0])
    if origin is Literal:
        return ", ".join(f"`{each}`" for each in args)
    if origin is tuple:
        return f"tuple of {_type(args[0])}"
    if origin is dict:
        return f"dict of {_type(args[1])}"
    return " or ".join(map(_type, args))


def _models_in(hint: Any) -> Iterator[type]:
    if _is_model(hint):
        yield hint
    for each in get_args(hint):
        yield from _models_in(each)


def _topics() -> dict[str, list[type]]:
    topics = by_topic(Event)
    events = [model for models in topics.values() for model in models]
    found = [*events, Decision]
    for model in found:
        for hint in _hints(model).values():
            found += [part for part in _models_in(hint) if part not in found]
    return topics | {"Parts of events": found[len(events) :]}


def _meaning(model: type, name: str) -> str:
    return WORDS.get(model.__name__, {}).get(name) or WORDS["common"].get(name, "")


def undescribed() -> list[str]:
    models = (model for models in _topics().values() for model in models)
    fields = ((model, name) for model in models for name in model.__struct_fields__)
    return [f"{model.__name__}.{name}" for model, name in fields if not _meaning(model, name)]


def _field(model: type, name: str, hint: Any) -> list[str]:
    since = [f" *Format {it.format}.*" for it in get_args(hint) if isinstance(it, Since)]
    return [f"`{name}`", _type(hint), _meaning(model, name) + "".join(since)]


def _section(model: type) -> Iterator[str]:
    yield f"### {model.__name__}"
    _, since = FRAMED.get(model, (0, 1))
    stored = f" Stored as `{model.stored_as}`." if model.stored_as != model.__name__ else ""
    yield summary(model) + stored + (f" *Format {since}.*" if since > 1 else "")
    if hints := _hints(model):
        yield table(["Field", "Type", "Meaning"], (_field(model, *it) for it in hints.items()))


def page() -> str:
    parts = [INTRODUCTION]
    for title, models in _topics().items():
        parts += [f"## {title}", *(part for model in models for part in _section(model))]
    return page_of(parts)
