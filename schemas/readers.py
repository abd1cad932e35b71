"""Avro readers compiled to Python, since decoding is much of every role's work.

Each reads the plain form that writers use, and checks a record's shape and length but not its
values. The tests hold them to fastavro.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from struct import Struct, error
from typing import Any

import msgspec

from remit.schemas.catalogue import Schema
from remit.schemas.hashing import Json
from remit.schemas.model import MODELS

Reader = Callable[[bytes], Any]

MALFORMED = (IndexError, ValueError, TypeError, error)


def plain_reader(schema: Schema) -> Reader:
    """Bytes to dicts and tuples. It raises one of `MALFORMED` on bytes that do not fit."""
    return _compiled(schema, {})


def reader(schema: Schema, model: type[msgspec.Struct] | None = None) -> Reader:
    """For what a decider wrote: straight to a model, stepping over fields that it leaves out."""
    return _compiled(schema, {**MODELS, schema.avro["name"]: model or schema.model})


def _compiled(schema: Schema, models: Mapping[str, type[msgspec.Struct]]) -> Reader:
    body = [f"if b[:5] != {schema.id.to_bytes(5)!r}: raise ValueError", "i = 5"]
    body += _Compiler(models).value(schema.avro, "result")
    body += ["if i != len(b): raise ValueError", "return result"]
    scope = {**models, "double": Struct("<d").unpack_from}
    return function(f"<{schema.type} reader>", "b", body, scope)


def function(title: str, argument: str, body: list[str], scope: Json) -> Callable[[Any], Any]:
    """Only the package's own schemas ever reach here."""
    source = "\n".join([f"def compiled({argument}):", *indented(body)])
    exec(compile(source, title, "exec"), scope)
    return scope["compiled"]  # type: ignore[no-any-return]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


# `b` is the bytes, and `i` the position. A number is left in `n`, still in zigzag form.
_FURTHER_BYTES = [
    "if n > 127:",
    "    n -= 128; shift = 7",
    "    while (c := b[i]) > 127 and shift < 63: n += (c - 128) << shift; shift += 7; i += 1",
    "    n += c << shift; i += 1",
    "    if n >> 64: raise ValueError",
]
_NUMBER = ["n = b[i]; i += 1", *_FURTHER_BYTES]
# One test finds both rare cases: a length of several bytes, and one below zero.
_LENGTH = [
    "n = b[i]; i += 1",
    "if n & 129:",
    *indented([*_FURTHER_BYTES, "if n & 1: raise ValueError"]),
]


class _Compiler:
    """Each method gives the lines that read a value into `name`, or with None step over it."""

    def __init__(self, models: Mapping[str, type[msgspec.Struct]]) -> None:
        self._models, self._numbers = models, count()
        self._records: dict[str, Json] = {}

    def value(self, kind: Json, name: str | None) -> Iterator[str]:
        match kind:
            case "long" | "int" if not name:
                yield from ("while b[i] > 127: i += 1", "i += 1")
            case "long" | "int":
                yield from (*_NUMBER, f"{name} = ~(n >> 1) if n & 1 else n >> 1")
            case "string" | "bytes":
                text = ".decode()" if kind == "string" else ""
                yield from _LENGTH
                yield f"{name} = b[i:(i := i + (n >> 1))]{text}" if name else "i += n >> 1"
            case "boolean":
                yield f"{name or '_'} = (False, True)[b[i]]; i += 1"
            case "double":
                yield f"{name or '_'} = double(b, i)[0]; i += 8"
            case ["null", other]:
                yield from ("n = b[i]; i += 1", f"if not n: {name or '_'} = None")
                yield from ("elif n == 2:", *indented(self.value(other, name)))
                yield "else: raise ValueError"
            case {"type": "array", "items": items}:
                yield from self._blocks([items], "tuple", name or "_")
            case {"type": "map", "values": values}:
                yield from self._blocks(["string", values], "dict", name or "_")
            case {"type": "record"}:
                yield from self._record(self._records.setdefault(kind["name"], kind), name or "_")
            case str() if kind in self._records:
                yield from self._record(self._records[kind], name or "_")
            case _:
                raise NotImplementedError(f"No reader is compiled for the Avro type {kind}.")

    def _blocks(self, kinds: list[Json], collection: str, name: str) -> Iterator[str]:
        found, parts = self._variable(), {self._variable(): kind for kind in kinds}
        item = [line for part, kind in parts.items() for line in self.value(kind, part)]
        item.append(f"{found}.append(({', '.join(parts)}))")
        block = [*_LENGTH, "if not n: raise ValueError", "for _ in range(n >> 1):"]
        yield from (f"{found} = []", "while b[i]:", *indented(block + indented(item)))
        yield f"i += 1; {name} = {collection}({found})"

    def _record(self, record: Json, name: str) -> Iterator[str]:
        model, names = self._models.get(record["name"]), {}
        for field in record["fields"]:
            if model is None or field["name"] in model.__struct_fields__:
                names[field["name"]] = self._variable()
            yield from self.value(field["type"], names.get(field["name"]))
        if model:
            yield f"{name} = {record['name']}({', '.join(map('='.join, names.items()))})"
        else:
            yield f"{name} = {{{', '.join(f'{key!r}: {held}' for key, held in names.items())}}}"

    def _variable(self) -> str:
        return f"v{next(self._numbers)}"
