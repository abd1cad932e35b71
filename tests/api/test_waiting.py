from contextlib import asynccontextmanager

from remit.console.api import standings, waiting
from tests.api.support import begin, frames, refund, refusal

LARGE = {"tool": "refund", "args": {"order_id": "A2", "cents": 9000}}


@asynccontextmanager
async def waited_for(agent, run):
    async with agent.stream("POST", f"{run}/wait/refund", json=LARGE) as response:
        yield frames(response)


async def test_a_doubt_that_remit_can_settle_is_never_called_ambiguous(api, bank, monkeypatch):
    run = await begin(agent := await api.as_("agent:a"))
    bank.faults.append(("after", ConnectionError()))
    assert (await refund(agent, run, 5, step="found")).json()["result"] == "paid 5"

    monkeypatch.setattr(standings, "SUBMIT_WAIT_S", 0.5)
    bank.faults.append(ConnectionError())  # a probe proves absence only after the deadline
    while "finding out" not in (doubt := (await refund(agent, run, 6)).json()).get("reason", ""):
        assert doubt["outcome"] == "pending"
    assert doubt["outcome"] == "pending"
    await api.runtime.advance(60)
    assert ((await refund(agent, run, 6)).json()["result"], bank.amounts) == ("paid 6", [5, 6])


async def test_a_wait_ends_with_the_call_and_adds_nothing_to_the_log(api, bank, monkeypatch):
    monkeypatch.setattr(waiting, "MAX_WAITS", 1)
    run = await begin(agent := await api.as_("agent:a"))
    held = (await agent.put(f"{run}/steps/refund", json=LARGE)).json()
    async with waited_for(agent, run) as events:
        await api.runtime.advance(3600)
        one_more = await agent.post(f"{run}/wait/refund", json=LARGE)
        await api.client.human("lead").approve("ticket", held["key"], held["binding"])
        [ended] = [each async for each in events]
    assert (ended["event"], ended["data"]["result"]) == ("standing", "paid 9000")
    assert refusal(one_more) == (429, "too_many_streams")
    assert len(api.runtime.events("ticket", "Skipped")) == 1


async def test_a_wait_ends_when_its_key_is_revoked(api, monkeypatch):
    monkeypatch.setattr(waiting, "HEARTBEAT_S", 0.05)
    key = await api.client.governor.issue("agent:a")
    run = await begin(agent := await api.bearing(key.token))
    async with waited_for(agent, run) as events:
        await api.client.human("root").revoke(key.id)
        ended = (await anext(events))["data"]
    assert (ended["status"], ended["code"]) == (401, "key_revoked")
