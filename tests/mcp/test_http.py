import httpx
import pytest

import remit.testing
from remit.agents.mcp.gateway import Terms
from remit.agents.mcp.web import serving_http
from tests.bank import Bank, bank_app
from tests.mcp.support import Project, assistant, over_http, text

PAY = {"name": "till_pay", "arguments": {"cents": 5}}
CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": PAY}


@pytest.fixture
def door(runtime):
    return serving_http(runtime.client, Terms(), "127.0.0.1", 0)


async def test_each_key_calls_as_its_own_agent(runtime, project, door):
    async with door as url:
        for name in ("one", "two", "one"):
            key = await runtime.client.identity.key("agent", name)
            async with over_http(url, key.token) as client:
                assert "paid 5" in text(await client.call_tool(**PAY))
    assert project.paid == [5, 5]
    assert runtime.events("mcp-two", "Proposed")[0].agent == "two"


async def test_only_a_live_agents_key_is_let_in(runtime, project, door):
    issue = runtime.client.governor.issue
    good, gone, human = [await issue(each) for each in ("agent:a", "agent:b", "human:c")]
    await runtime.client.human("admin").revoke(gone.id)
    mistyped = good.token[:-1] + ("0" if good.token[-1] != "0" else "1")
    async with door as url, httpx.AsyncClient(trust_env=False) as http:

        async def status(token, **headers):
            headers |= {"authorization": f"Bearer {token}", "accept": "application/json"}
            return (await http.post(url, json=CALL, headers=headers)).status_code

        for token in ("none", mistyped, gone.token, human.token):
            assert await status(token) == 401
        assert await status(good.token, origin="https://shop.example") == 403
        assert await status(good.token, host="shop.example") == 421
        assert project.paid == []
        assert await status(good.token) == 200
        assert await status(mistyped) == 401
    assert project.paid == [5]


async def test_an_upstream_server_that_refuses_the_key_is_reported_with_its_status(project, door):
    async with door as url:
        with pytest.raises(remit.RemitError, match="far does not answer: its URL gives HTTP 401"):
            await project.draft(far={"url": url})


async def test_an_upstream_server_may_be_reached_over_http(tmp_path):
    """The upstream server here is a second gateway, in front of an app written in Python."""
    project, bank = Project(tmp_path), Bank()
    async with (
        remit.testing.runtime(bank_app(bank)) as far,
        serving_http(far.client, Terms(), "127.0.0.1", 0) as url,
    ):
        key = await far.client.identity.key("agent", "near")
        await project.draft(bank={"url": url, "headers": {"Authorization": f"Bearer {key.token}"}})
        project.edit("bank_get_order", safety="read")
        async with remit.testing.runtime(project.app()) as near, assistant(near) as client:
            result = await client.call_tool("bank_get_order", {"order_id": "A1"})
    assert text(result) == '{"cents": 4000, "owner": "c1"}'
