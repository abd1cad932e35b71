"""What clients expect beyond a call's result, in the protocol's older form and its newer."""

import asyncio
from contextlib import asynccontextmanager

import httpx
import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from remit.agents.mcp import protocol
from remit.agents.mcp.gateway import Terms
from remit.agents.mcp.web import serving_http
from tests.cluster import eventually
from tests.mcp.support import approve, assistant, outcome, text

LARGE = "till_pay", {"cents": 500}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(protocol, "PROGRESS_EVERY_S", 0.01)
    monkeypatch.setattr(protocol, "LOOK_EVERY_S", 0.01)


@asynccontextmanager
async def over_http(runtime, mode):
    key = await runtime.client.identity.key("agent", "assistant")
    headers = {"Authorization": f"Bearer {key.token}"}
    async with (
        serving_http(runtime.client, Terms(wait_s=200), "127.0.0.1", 0) as url,
        httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, cache=None) as client,
    ):
        yield client


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("way", ["pipe", "http"])
async def test_a_waiting_call_reports_progress_and_is_withdrawn_if_cancelled(
    runtime, project, way, mode
):
    reports = []

    async def hear(progress, total, message):
        reports.append(message)

    async with (
        over_http(runtime, mode) if way == "http" else assistant(runtime, mode=mode, wait_s=200)
    ) as client:
        calling = asyncio.create_task(client.call_tool(*LARGE, progress_callback=hear))
        await eventually(lambda: "It waits for approval by: supervisor." in reports)
        calling.cancel()
        await eventually(lambda: runtime.events("mcp-assistant", "Withdrawn"))
        assert runtime.inbox() == []

        await eventually(lambda: len(runtime.events("mcp-assistant", "Journalled")) == 2)
        calling = asyncio.create_task(client.call_tool(*LARGE))
        await eventually(runtime.inbox)
        await approve(runtime)
        assert text(await calling) == "paid 500"
    assert project.paid == [500]


async def test_a_cancellation_on_its_own_connection_withdraws_the_call(runtime):
    key = await runtime.client.identity.key("agent", "assistant")
    headers = {"authorization": f"Bearer {key.token}", "accept": "application/json"}
    call = {"id": 7, "method": "tools/call", "params": {"name": LARGE[0], "arguments": LARGE[1]}}
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 7}}
    async with (
        serving_http(runtime.client, Terms(wait_s=200), "127.0.0.1", 0) as url,
        httpx.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
    ):
        calling = asyncio.create_task(http.post(url, json={"jsonrpc": "2.0", **call}))
        await eventually(runtime.inbox)
        await http.post(url, json={"jsonrpc": "2.0", **cancel})
        assert "It was cancelled" in (await calling).text
    assert runtime.inbox() == []


async def test_giving_up_on_a_status_withdraws_nothing(runtime, project):
    async with assistant(runtime, wait_s=0.05) as client:
        pending = await client.call_tool(*LARGE)
    async with assistant(runtime, wait_s=200) as client:
        asked, about = asyncio.Event(), {"operation": pending.meta["remit"]["operation"]}

        async def hear(progress, total, message):
            if "approval" in message:
                asked.set()

        asking = asyncio.create_task(client.call_tool("remit_status", about, None, hear))
        await asked.wait()
        asking.cancel()
        await asyncio.wait([asking])
        await approve(runtime)
        assert outcome(await client.call_tool("remit_status", about)) == "done"


async def test_a_client_is_told_when_its_tools_change(runtime, project):
    heard = []

    async def hear(message):
        heard.append(type(message))

    async with (
        assistant(runtime, mode="legacy", hear=hear) as older,
        assistant(runtime) as newer,
        newer.listen(tools_list_changed=True) as news,
    ):
        await older.list_tools()
        (project.folder / "description").write_text("Pay at once.")
        await project.draft()
        await runtime.client.human().apply(project.app())
        assert type(await anext(aiter(news))).__name__ == "ToolsListChanged"
        await eventually(lambda: heard)
    assert heard == [types.ToolListChangedNotification]
