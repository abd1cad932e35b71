"""The spans in one OTLP JSON export, with their attributes as plain values."""

from base64 import b64decode
from dataclasses import dataclass
from typing import Any

import msgspec


class _Attribute(msgspec.Struct):
    key: str
    value: dict[str, Any] = {}


class _Attributed(msgspec.Struct, kw_only=True, rename="camel"):
    name: str = ""
    attributes: list[_Attribute] = []


class _Span(_Attributed, kw_only=True):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    start_time_unix_nano: int = 0
    status: dict[str, Any] = {}
    events: list[_Attributed] = []


class _Scope(msgspec.Struct):
    spans: list[_Span] = []


class _Resource(msgspec.Struct, rename="camel"):
    resource: _Attributed = msgspec.field(default_factory=_Attributed)
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []
    """What `scope_spans` was called before OTLP 0.15, and still is by older Tempo."""


class _Export(msgspec.Struct, rename="camel"):
    resource_spans: list[_Resource]


@dataclass(frozen=True, slots=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    failed: bool
    attributes: dict[str, Any]
    events: list[dict[str, Any]]


def spans_in(record: dict[str, Any]) -> list[Span]:
    # Not strict, because OTLP writes 64-bit integers as strings.
    export = msgspec.convert(_without_nulls(record), _Export, strict=False)
    return [
        Span(
            _hex(span.trace_id),
            _hex(span.span_id),
            _hex(span.parent_span_id or ""),
            span.name,
            span.start_time_unix_nano,
            span.status.get("code") in (2, "2", "STATUS_CODE_ERROR"),
            _mapping(resource.resource.attributes) | _mapping(span.attributes),
            [_mapping(event.attributes) for event in span.events],
        )
        for resource in export.resource_spans
        for scope in resource.scope_spans or resource.instrumentation_library_spans
        for span in scope.spans
    ]


def _without_nulls(value: Any) -> Any:
    """In protobuf's JSON, a null member means the same as an absent one."""
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _hex(identifier: str) -> str:
    """OTLP writes ids in hex. Tempo and protobuf's own JSON write them in base64."""
    return b64decode(identifier).hex() if identifier.endswith("=") else identifier


def _mapping(attributes: list[_Attribute]) -> dict[str, Any]:
    return {attribute.key: _plain(attribute.value) for attribute in attributes}


def _plain(value: Any) -> Any:
    match value:
        case {"intValue": number}:
            return msgspec.convert(number, int, strict=False)
        case {"arrayValue": {"values": [*items]}}:
            return [_plain(item) for item in items]
        case {"arrayValue": _}:
            return []
        case {"kvlistValue": dict(pairs)}:
            return _mapping(msgspec.convert(pairs.get("values", []), list[_Attribute]))
        case dict():
            return next(iter(value.values()), None)
    raise ValueError("an attribute's value is not an OTLP AnyValue; export the spans again")
