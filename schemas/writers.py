"""Avro writers compiled to Python. They give the same bytes as fastavro, from a model itself."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count
from struct import Struct
from typing import Any

from remit.schemas.catalogue import Schema
from remit.schemas.hashing import Json
from remit.schemas.readers import function, indented

Writer = Callable[[Any], bytes]


def writer(schema: Schema) -> Writer:
    body = [f"out = [{schema.id.to_bytes(5)!r}]", "put = out.append"]
    body += [*_Compiler().value(schema.avro, "model"), "return b''.join(out)"]
    scope = {"number": _number, "double": Struct("<d").pack}
    return function(f"<{schema.type} writer>", "model", body, scope)


@lru_cache(maxsize=2048)  # most are lengths, or the time of the batch
def _number(value: int) -> bytes:
    rest = ~(value << 1) if value < 0 else value << 1
    if rest >> 64:
        raise OverflowError("a whole number does not fit in 64 bits")
    found = bytearray()
    while rest > 127:
        found.append(rest & 127 | 128)
        rest >>= 7
    found.append(rest)
    return bytes(found)


class _Compiler:
    """Each method gives the lines that `put` the bytes of the expression `source`."""

    def __init__(self) -> None:
        self._numbers = count()
        self._records: dict[str, Json] = {}

    def value(self, kind: Json, source: str) -> Iterator[str]:
        held = f"v{next(self._numbers)}"
        match kind:
            case "long" | "int":
                yield f"put(number({source}))"
            case "string" | "bytes":
                text = ".encode()" if kind == "string" else ""
                yield f"b = {source}{text}; put(number(len(b))); put(b)"
            case "boolean":
                yield f"put(b'\\1' if {source} else b'\\0')"
            case "double":
                yield f"put(double({source}))"
            case ["null", other]:
                yield from (f"if ({held} := {source}) is None: put(b'\\0')", "else:")
                yield from indented(["put(b'\\2')", *self.value(other, held)])
            case {"type": "array", "items": items}:
                yield from self._block(source, f"for {held} in {source}:", {held: items})
            case {"type": "map", "values": values}:
                loop = f"for {held}_key, {held} in {source}.items():"
                yield from self._block(source, loop, {f"{held}_key": "string", held: values})
            case {"type": "record"}:
                self._records.setdefault(kind["name"], kind)
                for field in kind["fields"]:
                    yield from self.value(field["type"], f"{source}.{field['name']}")
            case str() if kind in self._records:
                yield from self.value(self._records[kind], source)
            case _:
                raise NotImplementedError(f"No writer is compiled for the Avro type {kind}.")

    def _block(self, source: str, loop: str, parts: dict[str, Json]) -> Iterator[str]:
        item = [line for part, kind in parts.items() for line in self.value(kind, part)]
        yield f"if {source}:"
        yield from indented([f"put(number(len({source})))", loop, *indented(item)])
        yield "put(b'\\0')"
