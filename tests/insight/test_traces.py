import json

import msgspec
import pytest

from remit.insight.runs import Run, Step
from remit.insight.traces import BadLine, files, read_runs
from tests.insight.samples import recorded


def asks(*calls):
    tool_calls = [{"id": i, "function": {"name": n, "arguments": a}} for i, n, a in calls]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def answers(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def chat(*messages, **fields):
    return json.dumps({"messages": [{"role": "user", "content": "Café"}, *messages], **fields})


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "runs.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(read_runs(path))

    return read


def test_a_chat_becomes_an_imported_run(read):
    reply = {"role": "assistant", "content": [{"type": "text", "text": "Done"}]}
    messages = asks(("1", "refund", '{"cents": 5}')), answers("1", "ok"), reply
    [run] = read(chat(*messages, id="r", model="m", success=True, time="1970-01-01T00:00:02Z"))
    steps = (Step("refund", {"cents": 5}, "ok"),)
    assert run == Run(
        run.id,
        "r",
        "",
        {"model": "m"},
        2000,
        "Café",
        steps,
        "Done",
        outcome="success",
        imported=True,
    )
    assert msgspec.json.decode(msgspec.json.encode(run), type=Run) == run


def test_a_reused_call_id_answers_its_latest_turn_in_order(read):
    turns = asks(("1", "a", "")), asks(("1", "b", "{}"), ("1", "c", "{oops"))
    [run] = read(chat(*turns, answers("1", "first"), answers("1", "Error: no")))
    assert run.steps == (
        Step("a", status="unanswered"),
        Step("b", result="first"),
        Step("c", {"unparsed": "{oops"}, "Error: no", status="refused"),
    )
    assert run.answer is None


def test_identity_follows_content_and_not_how_the_file_was_saved(read):
    line = chat(id="a", model="m")
    resaved = json.dumps(dict(reversed(json.loads(line).items())), ensure_ascii=False)
    assert read(f"\ufeff\r\n{resaved}\r\n \r\n") == read(line)
    assert read(json.dumps(json.loads(line), indent=2)) == read(line)
    assert read(chat(id="b", model="m"))[0].id != read(line)[0].id


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"messages": [', "truncated"),
        (b"[]", "expected one object a line"),
        (b'{"messages": []}', "is empty"),
        (b'{"messages": [{"role": 7}]}', "$.messages[0].role"),
        (b'{"messages": "\xff"}', "UTF-8"),
        (b"[" * 70 + b"]" * 70, "more than 64 levels"),
        (b"[" * 150_000, "more than 64 levels"),
        (chat(asks(("1", "a", "[" * 70 + "]" * 70))).encode(), "more than 64 levels"),
        (chat(asks(*[("1", "a", "")] * 2001)).encode(), "more than 2,000 tool calls"),
        (b"x" * 500_000, "longer than 200,000"),
        (b" " * 300_000 + b"x", "longer than 200,000"),
        (b'{"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}', "traceId"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_the_rest_go_in(read, monkeypatch, line, cause):
    monkeypatch.setattr(files, "MAX_RECORD_CHARS", 200_000)
    first, bad, last = read(b"\n".join([chat(id=1).encode(), b"", line, chat(id=2).encode()]))
    assert (first.name, last.name) == ("1", "2")
    assert "runs.jsonl:3: " in str(bad)
    assert cause in bad.cause


def test_an_empty_file_gets_one_complaint(read):
    [bad] = read("\n")
    assert "is empty" in bad.cause


def test_an_array_is_read_item_by_item(read):
    first, bad, last = read(f"[\n{chat(id=1)},\n7,\n{chat(id=2)}\n]")
    assert (first.name, last.name) == ("1", "2")
    assert bad.cause.startswith("item 2: ")


def span(number, operation, attributes, **fields):
    attributes = {"operation.name": operation} | attributes
    pairs = [
        {
            "key": f"gen_ai.{key}",
            "value": value if isinstance(value, dict) else {"stringValue": value},
        }
        for key, value in attributes.items()
    ]
    ids = {"traceId": "ab" * 16, "spanId": f"{number:016x}"}
    return ids | {"startTimeUnixNano": str(number * 10**6), "attributes": pairs} | fields


def export(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}) + "\n"


def said(*messages):
    return json.dumps([{"role": role, "parts": [part]} for role, part in messages])


CONVERSATION = {
    "request.model": "m",
    "usage.input_tokens": {"intValue": "30"},
    "input.messages": said(
        ("user", {"type": "text", "content": "Refund A1"}),
        ("assistant", {"type": "tool_call", "id": "1", "name": "look", "arguments": {"n": 1}}),
        ("tool", {"type": "tool_call_response", "id": "1", "response": "paid"}),
    ),
    "output.messages": said(("assistant", {"type": "text", "content": "Done"})),
}


def test_spans_gather_into_a_run_whatever_their_order_and_however_often_sent(read):
    label = {"key": "gen_ai.evaluation.score.label", "value": {"stringValue": "pass"}}
    usage = {"agent.name": "support", "usage.input_tokens": {"intValue": 30}}
    agent = span(1, "invoke_agent", usage, events=[{"attributes": [label]}])
    arguments = {"kvlistValue": {"values": [{"key": "cents", "value": {"intValue": "5"}}]}}
    call = {"tool.name": "refund", "tool.call.arguments": arguments}
    tool = span(2, "execute_tool", call, status={"code": 2})
    inference = span(3, "chat", CONVERSATION)
    [run] = read(export(inference, tool) + export(agent) + export(tool))
    assert [run] == read(export(agent, tool, inference))
    assert run.steps == (Step("refund", {"cents": 5}, status="refused"),)
    assert (run.agent, run.goal, run.answer) == ("support", "Refund A1", "Done")
    assert (run.labels, run.tokens, run.outcome, run.time_ms) == ({"model": "m"}, 30, "success", 1)


def test_without_tool_spans_the_steps_come_from_the_conversation(read):
    [run] = read(export(span(1, "chat", CONVERSATION)))
    assert run.steps == (Step("look", {"n": 1}, "paid"),)


def test_a_tool_span_with_no_content_takes_it_from_the_conversation(read):
    known, other = ({"tool.name": "look", "tool.call.id": call_id} for call_id in "12")
    tools = span(1, "execute_tool", known), span(2, "execute_tool", other)
    [run] = read(export(*tools, span(3, "chat", CONVERSATION)))
    assert run.steps == (Step("look", {"n": 1}, "paid"), Step("look"))


def test_a_trace_with_truncated_messages_is_named(read):
    [bad] = read(export(span(1, "chat", {"input.messages": '[{"role'})))
    assert isinstance(bad, BadLine)
    assert "gen_ai.input.messages of span 0000000000000001" in bad.cause


def test_spans_that_say_nothing_of_agents_are_not_passed_over_in_silence(read):
    [bad] = read(export({"traceId": "ab", "spanId": "cd"}))
    assert "no span has gen_ai.operation.name" in bad.cause


def test_every_recorded_retail_call_is_read():
    runs = recorded("tau_retail_*")
    assert len({run.id for run in runs}) == 215
    assert sum(len(run.steps) for run in runs) == 1714
