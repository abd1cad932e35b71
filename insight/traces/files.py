"""Stream the runs in a file. A bad line is named, and the rest go in."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import msgspec

from remit.insight.runs import Run
from remit.insight.traces.chat import run_from_chat
from remit.insight.traces.genai import OPERATION, run_from_spans
from remit.insight.traces.otlp import Span, spans_in
from remit.insight.traces.redacting import redacted
from remit.insight.traces.values import parse

MAX_RECORD_CHARS = 16 * 2**20
MAX_STEPS = 2_000


@dataclass(frozen=True, slots=True)
class BadLine:
    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}"


def read_runs(path: Path) -> Iterator[Run | BadLine]:
    """Chat runs come as they are read. Traces come last, since any line may add a span to one."""
    traces: dict[str, tuple[int, dict[str, Span]]] = {}
    first_export = None
    for number, text in _records(path):
        try:
            match _decode(text):
                case {"messages": _} as record:
                    yield _bounded(run_from_chat(record))
                case {"resourceSpans": _} as record:
                    spans_here, first_export = spans_in(record), first_export or number
                    for span in spans_here:
                        if OPERATION in span.attributes:
                            traces.setdefault(span.trace_id, (number, {}))[1][span.span_id] = span
                case _:
                    raise ValueError(
                        "expected one object a line, with `messages` (OpenAI chat) "
                        "or `resourceSpans` (OTLP JSON)"
                    )
        except (ValueError, msgspec.DecodeError) as error:
            yield BadLine(str(path), number, str(error))
    if first_export and not traces:
        cause = f"no span has {OPERATION}; export spans that follow the GenAI conventions"
        yield BadLine(str(path), first_export, cause)
    for trace_id, (number, spans) in traces.items():
        try:
            yield _bounded(run_from_spans(spans.values()))
        except (ValueError, msgspec.DecodeError) as error:
            yield BadLine(str(path), number, f"trace {trace_id}: {error}")


def _records(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, or the whole file if it is one indented value."""
    # Undecodable bytes are carried along, so that they spoil their own line and no other.
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        number, first = 0, True
        while line := file.readline(MAX_RECORD_CHARS + 1):
            number += 1
            if first and (line.strip() == "[" or (line.strip() == "{" and _next_is_a_member(file))):
                yield number, line + file.read(MAX_RECORD_CHARS)
                return
            if line.strip() or len(line) > MAX_RECORD_CHARS:
                first = False
                yield number, line
            while line and not line.endswith("\n"):
                line = file.readline(MAX_RECORD_CHARS)
    if first:
        yield 1, ""


def _next_is_a_member(file: TextIO) -> bool:
    position = file.tell()
    following = file.read(256)
    file.seek(position)
    return following.lstrip().startswith('"')


def _decode(text: str) -> Any:
    if not text:
        raise ValueError("the file is empty; export the runs again")
    if len(text) > MAX_RECORD_CHARS:
        raise ValueError(f"longer than {MAX_RECORD_CHARS:,} characters; split it into lines")
    try:
        return parse(text)
    except UnicodeError:
        raise ValueError("not UTF-8; save the file as UTF-8") from None
    except msgspec.DecodeError as error:
        raise ValueError(f"{error}; write one whole JSON object a line, in UTF-8") from None


def _bounded(run: Run) -> Run:
    if len(run.steps) > MAX_STEPS:
        raise ValueError(f"more than {MAX_STEPS:,} tool calls; split the run")
    return redacted(run)
