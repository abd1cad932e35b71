"""Avro readers compiled to Python, since decoding is most of a rebuild's work.

Each goes straight from bytes to a model, stepping over the fields that the model leaves out. It
checks a record's shape and length but not its values: it is for what a decider wrote.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from struct import Struct, error
from typing import Any

import msgspec

from remit.schemas.catalogue import Schema
from remit.schemas.codec import decode
from remit.schemas.hashing import Json
from remit.schemas.model import MODELS

Reader = Callable[[bytes], Any]

MALFORMED = (IndexError, ValueError, TypeError, error)


def reader(schema: Schema, model: type[msgspec.Struct] | None = None) -> Reader:
    """It raises one of `MALFORMED` on bytes that do not fit."""
    compiler = _Compiler({**MODELS, schema.avro["name"]: model or schema.model})
    try:
        body = list(compiler.value(schema.avro, "result"))
    except NotImplementedError:
        return lambda data: decode(data, schema.model)
    body = [f"if b[:5] != {schema.id.to_bytes(5)!r}: raise ValueError", "i = 5", *body]
    body += ["if i != len(b): raise ValueError", "return result"]
    scope: dict[str, Any] = {**compiler.models, "double": Struct("<d").unpack_from}
    source = "\n".join(["def read(b):", *_indented(body)])
    exec(compile(source, f"<{schema.type} reader>", "exec"), scope)
    return scope["read"]  # type: ignore[no-any-return]


# Leaves a variable-length number in `n`, still in zigzag form. `b` is the bytes, `i` the position.
_NUMBER = [
    "n = b[i]; i += 1",
    "if n > 127:",
    "    n -= 128; shift = 7",
    "    while (c := b[i]) > 127 and shift < 64: n += (c - 128) << shift; shift += 7; i += 1",
    "    n += c << shift; i += 1",
]


class _Compiler:
    """Each method gives the lines that read a value into `name`, or with None step over it."""

    def __init__(self, models: Mapping[str, type[msgspec.Struct]]) -> None:
        self.models, self._numbers = models, count()
        self._records: dict[str, Json] = {}

    def value(self, kind: Json, name: str | None) -> Iterator[str]:
        match kind:
            case "long" | "int" if not name:
                yield from ("while b[i] > 127: i += 1", "i += 1")
            case "long" | "int":
                yield from (*_NUMBER, f"{name} = ~(n >> 1) if n & 1 else n >> 1")
            case "string" | "bytes":
                text = ".decode()" if kind == "string" else ""
                yield from _NUMBER
                yield f"{name} = b[i:(i := i + (n >> 1))]{text}" if name else "i += n >> 1"
            case "boolean":
                yield f"{name or '_'} = b[i] == 1; i += 1"
            case "double":
                yield f"{name or '_'} = double(b, i)[0]; i += 8"
            case ["null", other]:
                yield from ("i += 1", "if b[i - 1]:", *_indented(self.value(other, name)))
                yield f"else: {name or '_'} = None"
            case {"type": "array", "items": items}:
                yield from self._blocks([items], "tuple", name or "_")
            case {"type": "map", "values": values}:
                yield from self._blocks(["string", values], "dict", name or "_")
            case {"type": "record"}:
                yield from self._record(self._records.setdefault(kind["name"], kind), name or "_")
            case str() if kind in self._records:
                yield from self._record(self._records[kind], name or "_")
            case _:
                raise NotImplementedError

    def _blocks(self, kinds: list[Json], collection: str, name: str) -> Iterator[str]:
        found, parts = self._variable(), {self._variable(): kind for kind in kinds}
        item = [line for part, kind in parts.items() for line in self.value(kind, part)]
        item.append(f"{found}.append(({', '.join(parts)}))")
        block = [*_NUMBER, "if n & 1: raise ValueError", "for _ in range(n >> 1):"]
        yield from (f"{found} = []", "while b[i]:", *_indented(block + _indented(item)))
        yield f"i += 1; {name} = {collection}({found})"

    def _record(self, record: Json, name: str) -> Iterator[str]:
        kept = self.models[record["name"]].__struct_fields__
        names = {
            field["name"]: self._variable() for field in record["fields"] if field["name"] in kept
        }
        for field in record["fields"]:
            yield from self.value(field["type"], names.get(field["name"]))
        yield f"{name} = {record['name']}({', '.join(map('='.join, names.items()))})"

    def _variable(self) -> str:
        return f"v{next(self._numbers)}"


def _indented(lines: Iterator[str] | list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
