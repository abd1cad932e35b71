import pytest

from remit.console.api import stream
from tests.api.support import begin, frames, refund, refusal, served
from tests.cluster import eventually
from tests.domain.wallet import deposit, wallet_app


async def test_a_stream_resumes_after_its_last_id_even_inside_a_decision(api):
    agent = await api.as_("agent:support", sessions=["ticket"])
    await refund(agent, await begin(agent), 40)

    async def read(count, **headers):
        async with agent.stream("GET", "/v1/events?since=start", headers=headers) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            events = frames(response)
            return [await anext(events) for _ in range(count)]

    whole = await read(6)
    assert whole[2]["event"] == "remit.Proposed"
    assert whole[2]["data"]["event"]["args"] == {"order_id": "A1", "cents": 40}
    for number in range(5):
        assert await read(1, **{"Last-Event-ID": whole[number]["id"]}) == [whole[number + 1]]


async def test_an_agent_hears_only_its_own_sessions_and_a_human_hears_all(api):
    ann, bob, sam = [await api.as_(actor) for actor in ("agent:ann", "agent:bob", "human:sam")]
    path = "/v1/events?type=remit.Executed"
    async with ann.stream("GET", path) as hers, sam.stream("GET", path) as his:
        await refund(bob, await begin(bob, "same-partition"), 1)
        heard_by_sam = await anext(frames(his))
        for session in ("a", "b", "c", "d"):
            await refund(ann, await begin(ann, session), 2)
        events = frames(hers)
        heard_by_ann = [(await anext(events))["data"]["session"] for _ in range(4)]
    assert (sorted(heard_by_ann), heard_by_sam["data"]["session"]) == (
        list("abcd"),
        "same-partition",
    )


async def test_an_apps_own_events_are_streamed():
    async with served(wallet_app()) as api:
        sam = await api.as_("human:sam")
        async with sam.stream("GET", "/v1/events?session=w&type=shop.Deposited") as response:
            await deposit(api.client, "w", 5)
            assert (await anext(frames(response)))["data"]["event"] == {"cents": 5}


async def test_an_open_stream_ends_when_its_key_is_revoked(api):
    sam = await api.as_("human:sam")
    async with sam.stream("GET", "/v1/events?type=remit.Executed") as response:
        await api.client.human("admin").revoke("human:sam:1")
        heard = [(frame["event"], frame["data"]["code"]) async for frame in frames(response)]
    assert heard == [("error", "key_revoked")]


async def test_an_open_stream_ends_when_the_service_stops(api):
    async with (await api.as_("human:sam")).stream("GET", "/v1/events") as response:
        api.service.state.backend.stopping.set()
        assert [frame async for frame in frames(response)] == []


async def test_a_key_holds_only_so_many_streams_and_gets_each_back(api, monkeypatch):
    monkeypatch.setattr(stream, "MAX_STREAMS", 1)
    sam = await api.as_("human:sam")
    async with sam.stream("GET", "/v1/events"):
        assert refusal(await sam.get("/v1/events")) == (429, "too_many_streams")
    await eventually(lambda: not api.service.state.backend.streams.total())


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("since=then", (422, "invalid_request")),
        ("type=Executed", (422, "invalid_request")),
        ("session=other", (403, "session_not_granted")),
        ("session=_rejects/0", (403, "session_not_granted")),
    ],
)
async def test_a_stream_that_cannot_work_is_refused_before_it_begins(api, query, answer):
    agent = await api.as_("agent:support", sessions=["ticket-*", "_*"])
    assert refusal(await agent.get(f"/v1/events?{query}")) == answer
