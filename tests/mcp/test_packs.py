"""MCP servers beside Python tools, and callers who act for a human."""

import runpy

import httpx
import pytest

import remit.testing
from remit.agents.mcp.gateway import Terms
from remit.agents.mcp.web import serving_http
from tests.api.test_pages import blocks
from tests.mcp.support import TILL, assistant, outcome

POLICY = """
@id("mia") @unattended permit (principal, action in Action::"mcp", resource)
when { context.user_verified && context.user == "mia" };
@id("rest") permit (principal, action, resource) when { context.approvals.contains("lead") };
"""
PAY = {"name": "till_pay", "arguments": {"cents": 5}}


@pytest.fixture
async def runtime(project):
    """The manual's app, with another policy."""
    await project.draft(till=TILL)
    (project.folder / "office.cedar").write_text(POLICY)
    (project.folder / "office.py").write_text(blocks("mcp.md")[0])
    async with remit.testing.runtime(
        runpy.run_path(str(project.folder / "office.py"))["app"]
    ) as it:
        yield it


async def test_a_manifest_is_a_pack_under_the_apps_policy_and_inbox(runtime, project):
    async with assistant(runtime, wait_s=0.05) as client:
        assert outcome(await client.call_tool("book_room", {"room": "A"})) == "pending"
    async with runtime.client.task("ticket", agent="python") as run:
        pending = await run.step("pay").submit("till_pay", cents=5)
        assert pending.rule == "rest" and len(runtime.inbox()) == 2
        await runtime.client.human("lead").approve("ticket", pending.key, pending.binding)
        await run.step("pay").call("till_pay", cents=5)
    assert project.paid == [5]


async def test_a_name_counts_once_its_human_has_delegated(runtime, project):
    async with assistant(runtime, user="mia", wait_s=0.05) as client:
        assert outcome(await client.call_tool(**PAY)) == "pending"
    mia = runtime.client.human("mia")
    await mia.delegate("mcp-for-mia", agent="assistant", session="mcp-assistant-for-mia")
    async with assistant(runtime, user="mia") as client:
        assert outcome(await client.call_tool("till_pay", {"cents": 6})) == "done"
    assert 6 in project.paid


async def test_over_http_a_caller_acts_only_for_those_that_its_grant_lists(runtime, project):
    key = await runtime.client.governor.issue("agent:assistant", acts_for=["mia", "ann"])
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": PAY}
    headers = {"authorization": f"Bearer {key.token}", "accept": "application/json"}
    async with (
        serving_http(runtime.client, Terms(wait_s=200), "127.0.0.1", 0) as url,
        httpx.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
    ):
        answers = [
            await http.post(url, json=call, headers={"Remit-On-Behalf-Of": name})
            for name in ("mia", "bob", "mia, ann", "")
        ]
    assert [it.status_code for it in answers] == [200, 403, 400, 400]
    assert project.paid == [5]
