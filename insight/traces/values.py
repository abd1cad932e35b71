"""JSON values from other people's traces, within stated limits."""

from typing import Any

import msgspec

MAX_DEPTH = 64
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep; flatten the value"


class TooDeep(ValueError):
    """A value is past the nesting limit."""


def parse(text: str) -> Any:
    try:
        value = msgspec.json.decode(text)
    except RecursionError:
        raise TooDeep(_TOO_DEEP) from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = [item for item in level if isinstance(item, dict | list)]
        if not nested:
            return value
        level = [v for item in nested for v in (item.values() if isinstance(item, dict) else item)]
    raise TooDeep(_TOO_DEEP)


def parse_attribute(span_id: str, key: str, value: Any, kind: type) -> Any:
    """A span's structured attribute, which an exporter may have written as JSON text."""
    try:
        return msgspec.convert(parse(value) if isinstance(value, str) else value, kind)
    except msgspec.DecodeError as error:
        raise ValueError(f"{key} of span {span_id} is unreadable ({error})") from None


def arguments_of(value: Any) -> dict[str, Any]:
    """A call's arguments. Models do write broken JSON, and that is part of the record."""
    if value is None or value == "":
        return {}
    try:
        parsed = parse(value) if isinstance(value, str) else value
    except msgspec.DecodeError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"unparsed": value}


def text_of(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()
