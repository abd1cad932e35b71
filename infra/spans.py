"""Sending a role's spans to the collector that OpenTelemetry's own variables name."""

import os
from collections.abc import Sequence

from remit.schemas.errors import RemitError
from remit.streams.instrumentation import tracing

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def export_spans(roles: Sequence[str]) -> None:
    """An app that has set up its own provider keeps it. The SDK flushes when the process ends."""
    if tracing.is_on() or not any(map(os.environ.get, _ENDPOINTS)):
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ModuleNotFoundError:
        raise RemitError(
            "An OTLP endpoint is set, but Remit lacks its `otel` extra. Add that, or unset it."
        ) from None
    from opentelemetry import trace

    name = os.environ.get("OTEL_SERVICE_NAME") or "-".join(["remit", *roles])
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
