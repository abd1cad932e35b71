"""What `remit serve` writes, and what it sends to a collector."""

import asyncio
import json
import logging
import sys

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from remit.infra.logs import Lines
from remit.infra.process import Child
from remit.streams.settings import Settings
from tests.audit.verbs import cli
from tests.cluster import ROOT, apply, environment, start_ready
from tests.connectors.endpoint import endpoint_server
from tests.operating import watched

PRIVATE = "Pat of 4 Privet Close"
OUTSIDE_TRACE = "ab" * 16
AGENT = f"""
import remit
from opentelemetry import trace
from remit.infra.spans import export_spans

export_spans(["agent"])
with remit.connect_blocking() as client, client.task("direct", agent="a") as run:
    with trace.get_tracer("agent").start_as_current_span("ticket"):
        run.step("send").call("send", text={PRIVATE!r})
"""


def spans_in(collector):
    batches = (ExportTraceServiceRequest.FromString(each.body) for each in collector.requests)
    scopes = (s for batch in batches for each in batch.resource_spans for s in each.scope_spans)
    return [span for scope in scopes for span in scope.spans]


async def test_one_trace_runs_from_agent_to_receiver_and_neither_it_nor_the_log_has_data(
    settings, port
):
    await apply(watched.app, settings)
    token = (await cli(settings, "key", "agent:web", "--json"))["token"]
    async with endpoint_server() as receiver, endpoint_server() as collector:
        env = environment(
            settings, RECEIVER=receiver.url, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url
        )
        env |= {
            "REMIT_LOG_FORMAT": "JSON",
            "REMIT_LOG_LEVEL": "debug",
            "REMIT_HTTP_PORT": str(port),
        }
        serve = [sys.executable, "-m", "remit", "serve", watched.NAME]
        server = Child("server", serve, settings.home, cwd=ROOT, env=env)
        agent = Child("agent", [sys.executable, "-c", AGENT], settings.home, env=env)
        try:
            await start_ready(server)
            agent.start()
            await asyncio.to_thread(agent.finish)
            headers = {"Authorization": f"Bearer {token}"}
            headers["traceparent"] = f"00-{OUTSIDE_TRACE}-{'cd' * 8}-01"
            address = f"http://127.0.0.1:{port}/v1"
            async with httpx.AsyncClient(
                base_url=address, headers=headers, trust_env=False, timeout=60
            ) as http:
                run = (await http.post("/runs", json={"task": "web"})).json()["run"]
                call = {"tool": "send", "args": {"text": f"bug {PRIVATE}"}}
                answer = await http.put(f"/runs/{run}/steps/send", json=call)
            await asyncio.to_thread(server.stop)
        finally:
            server.kill()

    spans = spans_in(collector)
    [request] = receiver.requests
    _, trace, parent, _ = request.headers["traceparent"].split("-")
    by_id, chain = {s.span_id.hex(): s for s in spans if s.trace_id.hex() == trace}, []
    while parent:
        chain.append(by_id[parent].name)
        parent = by_id[parent].parent_span_id.hex()
    assert chain == ["attempt send", "propose send", "ticket"]

    assert answer.json()["outcome"] == "ambiguous"
    outside = {s.name: s for s in spans if s.trace_id.hex() == OUTSIDE_TRACE}
    assert outside["attempt send"].parent_span_id == outside["propose send"].span_id
    assert outside["attempt send"].status.code == outside["attempt send"].status.STATUS_CODE_ERROR

    output = server.output()
    lines = [json.loads(line) for line in output.splitlines() if not line.startswith("ready: ")]
    assert {line["namespace"] for line in lines} == {settings.namespace}
    assert [line for line in lines if line["level"] in ("ERROR", "CRITICAL")] == []
    [raised] = [line for line in lines if line["message"].endswith("raised ValueError")]
    assert (raised["level"], raised["trace_id"]) == ("WARNING", OUTSIDE_TRACE)
    for hidden in (PRIVATE, token, *settings.secrets()):
        assert hidden not in output + str(spans)


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_log_line_holds_no_secret_no_exceptions_text_and_no_forged_line(form):
    secrets = {"agent_keys": "first-agent-key, other-agent-key", "redis": "redis://:pass%2Fword@h"}
    message = "other-agent-key pass/word \x1b[2J\nERROR forged"
    error = (KeyError, KeyError(PRIVATE), None)
    record = logging.LogRecord("remit", logging.ERROR, "", 0, message, (), error)
    printed = Lines(Settings(log_format=form, **secrets)).format(record)
    assert "[hidden] [hidden]" in printed.splitlines()[0]
    assert "KeyError" in printed
    assert not any(text in printed for text in (PRIVATE, "\x1b", "\nERROR"))
