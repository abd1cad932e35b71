"""One trace from the agent to the receiver, carried as a W3C `traceparent` in `correlation`.

A process with no OpenTelemetry SDK makes no spans, but still passes the trace on.
Spans hold names and outcomes, and never arguments, results or an exception's text.
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Literal

HEADER = "traceparent"

Conclude = Callable[[str, bool], None]  # the outcome, and whether it is an error

_WELL_FORMED = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_inherited: ContextVar[str | None] = ContextVar("remit.traceparent", default=None)
_UNTRACED: AbstractContextManager[Conclude] = nullcontext(lambda outcome, is_error: None)


def is_on() -> bool:
    """A program that never imported OpenTelemetry has no provider, and need not load it now."""
    trace = sys.modules.get("opentelemetry.trace")
    provider = getattr(trace, "get_tracer_provider", None)  # another thread may be importing it
    return bool(trace and provider and not isinstance(provider(), trace.ProxyTracerProvider))


def traceparent() -> str | None:
    """What the next hop should take as its parent."""
    carrier: dict[str, str] = {}
    if is_on():
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(carrier)
    return carrier.get(HEADER) or _inherited.get()


@contextmanager
def continuing(parent: str | None) -> Iterator[None]:
    """Join another process's trace. Anyone may have written `parent`, so it is checked."""
    token = _inherited.set(parent if parent and _WELL_FORMED.fullmatch(parent) else None)
    try:
        yield
    finally:
        _inherited.reset(token)


def span(
    verb: str, tool: str, kind: Literal["PRODUCER", "CONSUMER"], **attributes: str | int
) -> AbstractContextManager[Conclude]:
    return _span(f"{verb} {tool}", kind, attributes | {"tool": tool}) if is_on() else _UNTRACED


@contextmanager
def _span(name: str, kind: str, attributes: dict[str, str | int]) -> Iterator[Conclude]:
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    parent = _inherited.get()
    with trace.get_tracer("remit").start_as_current_span(
        name,
        TraceContextTextMapPropagator().extract({HEADER: parent}) if parent else None,
        trace.SpanKind[kind],
        {f"remit.{key}": value for key, value in attributes.items()},
        record_exception=False,
        set_status_on_exception=False,
    ) as current:

        def conclude(outcome: str, is_error: bool) -> None:
            current.set_attribute("remit.outcome", outcome)
            if is_error:
                current.set_status(trace.StatusCode.ERROR)

        try:
            with continuing(traceparent()):
                yield conclude
        except Exception as error:
            conclude(type(error).__name__, True)
            raise
