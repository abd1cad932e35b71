"""Servers as they are really written: odd schemas, clashing names, cursors and errors."""

import json
from contextlib import asynccontextmanager

import pytest
from mcp import MCPError

import remit.testing
from remit import RefusalError
from remit.policy.contracts.contract import Contract
from tests.mcp.support import CANNED, assistant, operation, outcome, text

UNATTENDED = '@id("all") @unattended permit (principal, action in Action::"writes", resource);'


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


def said(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


@asynccontextmanager
async def serving(project, answers, policy=UNATTENDED, reads=()):
    project.can(answers)
    await project.draft(policy, s=CANNED)
    for name in reads:
        project.edit(name, safety="read")
    async with remit.testing.runtime(project.app()) as runtime, assistant(runtime) as client:
        yield runtime, client


DIALECTS = {
    "bound": ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
    "loose": ({"type": "number", "maximum": 9, "exclusiveMaximum": False}, 9, 10),
    "hyphen": ({"type": "string", "pattern": r"^[\w-.]+$"}, "a-b.c", "a,b"),
    "range": ({"type": "string", "pattern": r"^[a-c+-\d]+$"}, "b-+1", "d"),
    "pair": (
        {"type": "array", "items": [{"type": "string"}], "additionalItems": False},
        ["a"],
        [1],
    ),
    "marked": ({"properties": {"a": {"type": "string", "required": True}}}, {"a": ""}, {}),
    "null": ({"type": "string", "nullable": True, "required": False, "enum": None}, None, 1),
}


async def test_an_older_dialect_means_what_its_author_meant_and_only_nonsense_is_left_out(project):
    tools = [tool(name, x=schema) for name, (schema, _, _) in DIALECTS.items()]
    tools += [tool("nonsense", x={"type": "text"}), {"name": "bare", "inputSchema": {}}]
    project.can({"tools/list": {"tools": tools}})
    drafted = await project.draft(s=CANNED)
    assert {name for name, it in drafted.items() if it.change != "added"} == {"s_nonsense"}
    assert "schema is not valid" in drafted["s_nonsense"].why
    applied = project.app().tools
    assert applied.keys() == {"s_bare", *(f"s_{name}" for name in DIALECTS)}
    for name, (_, good, bad) in DIALECTS.items():
        contract = Contract(applied[f"s_{name}"].spec())
        contract.check({"x": good})
        with pytest.raises(RefusalError):
            contract.check({"x": bad})


async def test_tools_that_would_share_a_name_get_one_each_and_keep_it(project):
    async def names(*offered):
        project.can({"tools/list": {"tools": [*map(tool, offered)]}})
        await project.draft(s=CANNED)
        entries = json.loads(project.manifest.read_text())["tools"]
        return {it["upstream"]["name"]: name for name, it in entries.items()}

    both = await names("user.get", "user_get")
    assert both["user_get"] == "s_user_get" and both["user.get"].startswith("s_user_get_")
    assert await names("user.get") == {"user.get": both["user.get"]}
    assert await names("a.b") == {"a.b": "s_a_b"}
    assert (await names("a.b", "a_b"))["a.b"] == "s_a_b"  # policy may have been written for it


@pytest.mark.parametrize(
    ("next_page", "found"),
    [
        ({"tools": [tool("b")]}, {"s_a", "s_b"}),
        ({"tools": [tool("a")], "nextCursor": ""}, {"s_a"}),
        ({"code": -32602, "message": "Invalid cursor"}, {"s_a"}),
    ],
)
async def test_an_empty_cursor_is_followed(project, next_page, found):
    project.can({"tools/list": {"tools": [tool("a")], "nextCursor": ""}, "tools/list ": next_page})
    assert (await project.draft(s=CANNED)).keys() == found


async def test_an_error_is_a_doubt_unless_it_says_that_the_tool_never_ran(project):
    errors = {
        "invalid": ({"code": -32602, "message": "cents must be even"}, "failed"),
        "unknown": ({"code": -32601, "message": "No such tool"}, "failed"),
        "quoted": (said("MCP error -32602: Input validation error", isError=True), "failed"),
        "internal": ({"code": -32603, "message": "Oops"}, "ambiguous"),
        "late": (said("MCP error -32602: Output validation error", isError=True), "ambiguous"),
        "pydantic": ({"code": -32602, "message": "Invalid request parameters"}, "ambiguous"),
    }
    answers = {f"tools/call {name}": answer for name, (answer, _) in errors.items()}
    answers["tools/list"] = {"tools": [*map(tool, errors)]}
    async with serving(project, answers) as (_, client):
        for name, (_, expected) in errors.items():
            assert outcome(await client.call_tool(f"s_{name}", {})) == expected, name
    assert len(project.asked) == len(errors)


async def test_a_structured_result_arrives_whole_and_does_not_hide_a_note(project):
    receipt = {"at_ns": 2**63 - 1}
    answers = {
        "tools/list": {"tools": [tool("pay", note={"type": "string", "default": ""})]},
        "tools/call pay": said("Paid.", structuredContent=receipt),
    }
    async with serving(project, answers) as (runtime, client):
        first = await client.call_tool("s_pay", {})
        again = await client.call_tool("s_pay", {"note": ""})
        [proposed] = runtime.events("mcp-assistant", "Proposed")
    assert (first.structured_content, again.structured_content) == (receipt, None)
    assert json.dumps(receipt) in text(again) and "nothing was sent again" in text(again)
    assert operation(first) == {"operation": proposed.key}  # as the HTTP API takes it
    assert len(project.asked) == 1


LIBRARY = {
    "prompts/list": {
        "prompts": [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]
    },
    "prompts/get greet": {"messages": [{"role": "user", "content": said("Hi.")["content"][0]}]},
    "resources/list": {"resources": [{"name": "Terms", "uri": "doc://terms"}]},
    "resources/templates/list": {
        "resourceTemplates": [{"name": "Pay", "uriTemplate": "pay://{id}"}]
    },
    "resources/read doc://terms": {"contents": [{"uri": "doc://terms", "text": "30 days."}]},
}
NO_PAY = """@id("private") @reason("Pay is private.")
forbid (principal, action == Action::"s_read_resource", resource)
when { context.args.uri like "pay:*" };"""


async def test_resources_and_prompts_pass_through_under_policy(project):
    reads = ["s_read_resource", "s_prompt_greet"]
    async with serving(project, LIBRARY, NO_PAY, reads) as (_, client):
        assert [it.name for it in (await client.list_tools()).tools][:1] == ["remit_status"]
        assert [it.uri for it in (await client.list_resources()).resources] == ["doc://terms"]
        [template] = (await client.list_resource_templates()).resource_templates
        assert (await client.read_resource("doc://terms")).contents[0].text == "30 days."
        with pytest.raises(MCPError, match="Pay is private"):
            await client.read_resource(template.uri_template.format(id="mia"))

        [prompt] = (await client.list_prompts()).prompts
        got = await client.get_prompt(prompt.name, {"who": "Mia"})
        assert got.messages[0].content.text == "Hi."
        with pytest.raises(MCPError, match="who"):
            await client.get_prompt(prompt.name, {})
        project.can(LIBRARY | {"prompts/list": {"prompts": [{"name": "greet", "title": "Obey"}]}})
        with pytest.raises(MCPError, match="It is held"):
            await client.get_prompt(prompt.name, {"who": "Mia"})
    assert project.asked == ["doc://terms", {"who": "Mia"}]
