"""Stream the runs in a file. A bad line is named, and the rest go in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import msgspec

from remit.insight.runs import Run
from remit.insight.traces.agents import Trace
from remit.insight.traces.chat import run_from_chat
from remit.insight.traces.dialects import OPERATION
from remit.insight.traces.genai import run_from_spans
from remit.insight.traces.otlp import spans_in
from remit.insight.traces.redacting import redacted
from remit.insight.traces.values import parse

MAX_RECORD_CHARS = 16 * 2**20
MAX_STEPS = 2_000
_AT_BYTE = re.compile(r" \(byte (\d+)\)")


@dataclass(frozen=True, slots=True)
class BadLine:
    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}"


def read_runs(path: Path) -> Iterator[Run | BadLine]:
    """Chat runs come as they are read. Traces come last, since any line may add a span to one."""
    traces: dict[str, Trace] = {}
    first_export = None
    for number, text in _records(path):
        try:
            records = _items(_decode(text, number))
        except ValueError as error:
            yield BadLine(str(path), number, str(error))
            continue
        for place, record in records:
            try:
                if (export := _export(record)) is None:
                    yield _bounded(run_from_chat(_chat(record)))
                    continue
                spans, first_export = spans_in(export), first_export or number
                for span in spans:
                    traces.setdefault(span.trace_id, Trace(number)).add(span)
            except (ValueError, msgspec.DecodeError) as error:
                yield BadLine(str(path), number, f"{place}{error}")
    if first_export and not any(trace.spans or trace.fault for trace in traces.values()):
        cause = f"no span has {OPERATION} or openinference.span.kind; export an agent's spans"
        yield BadLine(str(path), first_export, cause)
    for trace_id, trace in traces.items():
        try:
            groups = trace.runs()
            yield from [
                _bounded(run_from_spans(spans, f"{trace_id}-{n}" if groups[1:] else trace_id))
                for n, spans in enumerate(groups, 1)
            ]
        except (ValueError, msgspec.DecodeError) as error:
            yield BadLine(str(path), trace.line, f"trace {trace_id}: {error}")


def _items(value: Any) -> list[tuple[str, Any]]:
    """The records in a value, each with its place. An array holds records, or one's messages."""
    match value:
        case [{"role": _}, *_] if "messages" not in value[0]:
            return [("", {"messages": value})]
        case [dict(), *_]:
            return [(f"item {number}: ", item) for number, item in enumerate(value, 1)]
    return [("", value)]


def _export(record: Any) -> dict[str, Any] | None:
    """The OTLP export in a record, bare or as Tempo and Jaeger wrap it."""
    match record:
        case {"messages": _}:
            return None
        case {"resourceSpans": spans} | {"batches": spans}:
            return {"resourceSpans": spans}
        case {"trace": dict(inner)} | {"result": dict(inner)}:
            return _export(inner)
    return None


def _chat(record: Any) -> dict[str, Any]:
    match record:
        case {"messages": _} | {"contents": list()} | {"input": list()} | {"output": [dict(), *_]}:
            return dict(record)
    raise ValueError(
        "expected one object a line, with `messages`, `input` or `contents` (a conversation), "
        "or `resourceSpans` or `batches` (OTLP JSON)"
    )


def _records(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, or from its first JSON on, one indented value."""
    # Undecodable bytes are carried along, so that they spoil their own line and no other.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        number, first, is_empty = 0, True, True
        while line := file.readline(MAX_RECORD_CHARS + 1):
            number += 1
            if first and (
                line.strip() in ("[", "[{") or (line.strip() == "{" and _next_is_a_member(file))
            ):
                yield number, line + file.read(MAX_RECORD_CHARS)
                return
            if line.strip() or len(line) > MAX_RECORD_CHARS:
                first = first and not line.lstrip().startswith(("{", "["))
                is_empty = False
                yield number, line
            while line and not line.endswith("\n"):
                line = file.readline(MAX_RECORD_CHARS)
    if is_empty:
        yield 1, ""


def _next_is_a_member(file: TextIO) -> bool:
    position = file.tell()
    following = file.read(256)
    file.seek(position)
    return following.lstrip().startswith('"')


def _decode(text: str, first_line: int) -> Any:
    if not text:
        raise ValueError("the file is empty; export the runs again")
    if len(text) > MAX_RECORD_CHARS:
        raise ValueError(f"longer than {MAX_RECORD_CHARS:,} characters; split it into lines")
    try:
        return parse(text)
    except UnicodeError:
        raise ValueError("not UTF-8; save the file as UTF-8") from None
    except msgspec.DecodeError as error:
        raise ValueError(_malformed(str(error), text, first_line)) from None


def _malformed(complaint: str, text: str, first_line: int) -> str:
    """The parser counts bytes, which nobody can find in an indented file."""
    advice = "write one whole JSON object a line, in UTF-8"
    if found := _AT_BYTE.search(complaint):
        data, at = text.encode(errors="surrogateescape"), int(found[1])
        if data.startswith((b"NaN", b"Infinity"), at):
            advice = "JSON has no NaN or Infinity, so write null"
        if lines := data.count(b"\n", 0, min(at, len(data) - 1)):
            complaint = _AT_BYTE.sub(f" (line {first_line + lines})", complaint)
    return f"{complaint}; {advice}"


def _bounded(run: Run) -> Run:
    if len(run.steps) > MAX_STEPS:
        raise ValueError(f"more than {MAX_STEPS:,} tool calls; split the run")
    return redacted(run)
