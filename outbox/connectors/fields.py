"""Python values as the text of a form, a query or a path."""

from collections.abc import Iterator, Mapping

from remit.apps.signatures import jsonable
from remit.schemas.hashing import Json

Fields = Mapping[str, object]


def flattened(fields: Fields) -> dict[str, list[str]]:
    """Nesting is written in brackets, as Stripe, Rails and PHP read it. `None` is left out.

    A plain list at the top repeats its name, as a browser's form does.
    """
    flat: dict[str, list[str]] = {}
    for name, value in jsonable(dict(fields)).items():
        is_plain = isinstance(value, list) and not any(isinstance(it, dict | list) for it in value)
        for each in value if is_plain else [value]:
            for path, text in _leaves(name, each):
                flat.setdefault(path, []).append(text)
    return flat


def as_text(value: object) -> str:
    plain = jsonable(value)
    if plain is None or isinstance(plain, dict | list):
        raise ValueError(f"a {type(value).__name__} has no spelling as text")
    return str(plain).lower() if isinstance(plain, bool) else str(plain)


def _leaves(path: str, value: Json) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if {"[", "]"} & set(str(name)):  # the receiver would read it as another field
                raise ValueError(f"a name inside {path} holds a bracket")
            yield from _leaves(f"{path}[{name}]", inner)
    elif value is not None:
        yield path, as_text(value)
