import json

import pytest

from remit.insight.runs import Step
from remit.insight.traces import read_runs

ASK = {"role": "user", "content": "Refund A1"}
CENTS = {"cents": 5}
REFUND = Step("refund", CENTS, "paid")


@pytest.fixture
def read(tmp_path):
    def read(value):
        (tmp_path / "runs.json").write_text(json.dumps(value))
        return list(read_runs(tmp_path / "runs.json"))

    return read


def says(role, *parts):
    return {"role": role, "content": parts}


def use(kind="tool_use"):
    return {"type": kind, "id": "1", "name": "refund", "input": CENTS}


def result(content, kind="tool_result", **fields):
    return {"type": kind, "tool_use_id": "1", "content": content, **fields}


CALL = {"type": "function_call", "id": "f", "call_id": "1", "name": "refund", "arguments": CENTS}
OUTPUT = {"type": "function_call_output", "call_id": "1", "output": "paid"}
MCP = {"type": "mcp_call", "id": "1", "name": "refund", "arguments": CENTS, "output": "paid"}


@pytest.mark.parametrize(
    "turns",
    [
        [says("assistant", use()), says("user", result([{"type": "text", "text": "paid"}]))],
        [says("assistant", use("mcp_tool_use"), result("paid", "mcp_tool_result"))],
        [{"type": "reasoning", "summary": []}, CALL, OUTPUT],
        [MCP],
        [
            {"role": "model", "parts": [{"functionCall": {"name": "refund", "args": CENTS}}]},
            {"role": "user", "parts": [{"functionResponse": {"response": "paid"}}]},
        ],
        [
            says("assistant", {"toolUse": {"toolUseId": "1", "name": "refund", "input": CENTS}}),
            says("user", {"toolResult": {"toolUseId": "1", "content": [{"text": "paid"}]}}),
        ],
    ],
)
def test_each_vendor_gives_the_same_run(read, turns):
    done = says("assistant", {"type": "output_text", "text": "Done"})
    [run] = read({"messages": [ASK, *turns, done]})
    assert (run.goal, run.steps, run.answer) == ("Refund A1", (REFUND,), "Done")
    assert read({"input": "Refund A1", "output": [*turns, done]}) == [run]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (result("no", is_error=True), "refused"),
        (result("Error: is the log's first word", is_error=False), "ok"),
        (result({"type": "web_search_tool_result_error"}, "web_search_tool_result"), "refused"),
    ],
)
def test_an_error_flag_is_believed(read, answer, status):
    [run] = read([ASK, says("assistant", use("server_tool_use"), answer)])
    assert run.steps[0].status == status


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        (says("assistant", {"type": "tool-invocation"}), "`tool-invocation` may hold a call"),
        ({"role": "assistant", "toolCalls": [{}]}, "`toolCalls` may hold a call"),
        (says("assistant", {"type": "tool_use"}), "has no `name`"),
        (OUTPUT, "answers no call"),
    ],
)
def test_a_call_that_cannot_be_read_is_named(read, turn, cause):
    [bad] = read({"messages": [ASK, turn]})
    assert cause in bad.cause


def span(number, parent, attributes, name=""):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    ids = {"traceId": "ab" * 16, "spanId": str(number), "parentSpanId": str(parent or "")}
    return ids | {"name": name, "startTimeUnixNano": number, "attributes": pairs}


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def tool(name):
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}


def test_tempo_and_arrays_of_exports_give_the_same_run(read):
    one, two = span(1, None, agent("a")), span(2, 1, tool("refund"))
    [run] = read(export(one, two))
    encoded = [it | {"traceId": "q6urq6urq6urq6urq6urqw=="} for it in (one, two)]
    assert read({"batches": [{"instrumentationLibrarySpans": [{"spans": encoded}]}]}) == [run]
    assert read({"trace": export(one, two)}) == read([export(two), export(one)]) == [run]


def test_each_agent_in_a_trace_has_its_own_run(read):
    first = span(1, None, agent("a") | {"user.id": "u"}), span(2, 1, tool("ask"))
    second = span(3, 2, agent("b")), span(4, 3, {}), span(5, 4, tool("refund"))
    runs = read(export(*first, *second, span(6, 1, tool("close"))))
    assert [(run.agent, run.labels, [it.tool for it in run.steps]) for run in runs] == [
        ("a", {"user": "u"}, ["ask", "close"]),
        ("b", {"user": "u"}, ["refund"]),
    ]


def test_adk_keeps_its_arguments_and_counts_each_thing_once(read):
    adk, usage = "gcp.vertex.agent.", {"gen_ai.usage.input_tokens": "7"}
    request = json.dumps({"contents": [{"role": "user", "parts": [{"text": "Refund A1"}]}]})
    content = {adk + "tool_call_args": json.dumps(CENTS), adk + "tool_response": "paid"}
    [run] = read(
        export(
            span(1, None, usage | {adk + "llm_request": request}, "call_llm"),
            span(2, 1, usage | {"gen_ai.operation.name": "generate_content"}),
            span(3, 2, tool("refund") | content),
            span(4, 2, tool("(merged tools)")),
        )
    )
    assert (run.goal, run.steps, run.tokens) == ("Refund A1", (REFUND,), 7)


def test_openinference_calls_are_read_with_or_without_a_span_of_their_own(read):
    kind, out = "openinference.span.kind", "llm.output_messages.0.message."
    model = {
        kind: "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Refund A1",
        out + "role": "assistant",
        out + "tool_calls.0.tool_call.function.name": "search",
        out + "tool_calls.1.tool_call.function.name": "refund",
    }
    ran = {kind: "TOOL", "input.value": json.dumps(CENTS), "output.value": "paid"}
    [run] = read(export(span(1, None, model), span(2, None, ran, "refund")))
    assert (run.goal, run.steps) == ("Refund A1", (Step("search", status="unanswered"), REFUND))


@pytest.mark.parametrize(
    ("odd", "cause"),
    [(span(2, 1, {"my.tool_name": "x"}), "may be a call"), (span(2, 2, tool("x")), "ancestors")],
)
def test_a_span_that_cannot_be_read_is_named(read, odd, cause):
    [bad] = read(export(span(1, None, agent("a")), odd))
    assert cause in bad.cause


@pytest.mark.parametrize(
    "hint",
    [
        {"gen_ai.response.finish_reasons": "tool_calls"},
        {"gen_ai.completion.0.tool_calls.0.name": "refund"},
    ],
)
def test_a_model_that_asked_for_a_tool_is_not_a_run_with_no_calls(read, hint):
    model = span(1, None, {"gen_ai.operation.name": "chat"} | hint)
    [bad] = read(export(model))
    assert "asked for a tool" in bad.cause
    [run] = read(export(model, span(2, None, tool("refund"))))
    assert run.steps == (Step("refund"),)


def test_a_roles_case_does_not_matter_and_an_unknown_one_is_named(read):
    turns = [says("assistant", use()), says("user", result("paid")), says("assistant", "Done")]
    shouted = [turn | {"role": f" {turn['role'].upper()}"} for turn in [ASK, *turns]]
    assert read({"messages": shouted}) == read({"messages": [ASK, *turns]})
    [bad] = read({"messages": [ASK | {"role": "buyer"}]})
    assert bad.cause.startswith("message 1: its `role` is 'buyer'; use one of system, user")


def test_a_null_in_a_span_is_an_absent_field(read):
    plain = span(1, 0, tool("refund"))
    nulls = {"status": None, "events": None, "parentSpanId": None, "name": None}
    assert read(export(plain | nulls)) == read(export(plain))


def test_a_fault_in_an_indented_file_is_named_once_by_its_line(tmp_path):
    path, indented = tmp_path / "runs.json", json.dumps({"messages": [ASK], "n": 1}, indent=2)
    path.write_text(f"// exported today\n{indented}")
    bad, run = read_runs(path)
    assert (bad.line, run.goal) == (1, "Refund A1")
    path.write_text(indented.replace(": 1", ": NaN"))
    [bad] = read_runs(path)
    assert bad.cause.endswith("(line 8); JSON has no NaN or Infinity, so write null")
