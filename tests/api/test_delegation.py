"""The delegation page, as it is written, and the same over HTTP. Flights are counted as booked."""

import ast
import re

import pytest

import remit
from tests.api.support import begin, refusal, served
from tests.cluster import ROOT

PAGE = (ROOT / "docs/delegation.md").read_text(encoding="utf-8")
TRIP = {"task": "trip-7", "agent": "assistant"}


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
async def api(tmp_path):
    (policy := tmp_path / "travel.cedar").write_text(*examples("cedar"))
    app, booked = remit.App("travel", policy=policy), []

    @app.external()
    async def book_flight(cents: int) -> None:
        booked.append(cents)

    async with served(app) as api:
        api.booked = booked
        yield api


async def run_example(code, client):
    await eval(compile(code, "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {"client": client})


async def book(http, run, step="book"):
    call = {"tool": "book_flight", "args": {"cents": 1}}
    return (await http.put(f"{run}/steps/{step}", json=call)).json()["outcome"]


async def test_the_pages_agent_is_denied_on_its_own_word(api):
    with pytest.raises(remit.Denied, match="default-deny"):
        await run_example(examples("python")[0], api.client)
    assert api.booked == []


async def test_the_pages_agent_books_once_mia_has_delegated(api):
    for code in reversed(examples("python")):
        await run_example(code, api.client)
    assert api.booked == [42_000]


async def test_a_booking_that_waited_out_a_halt_is_not_made_for_a_revoked_delegator(api):
    admin = api.client.human("admin")
    await api.client.human("mia").delegate(**TRIP)
    await admin.halt()
    async with api.client.task("trip-7", agent="assistant") as run:
        assert isinstance(await run.step("book").submit("book_flight", cents=1), remit.Pending)
        await admin.revoke("human:mia:1")
        await admin.resume()
        with pytest.raises(remit.Denied):
            await run.step("book").call("book_flight", cents=1)
    assert api.booked == []


async def test_a_human_delegates_and_takes_it_back_over_http(api):
    mia, agent = await api.as_("human:mia"), await api.as_("agent:assistant")
    assert refusal(await agent.post("/v1/tasks/delegate", json=TRIP))[0] == 403
    assert (await mia.post("/v1/tasks/delegate", json=TRIP)).status_code == 204
    run = await begin(agent, "trip-7")
    child = (await agent.post(f"{run}/children", json={"task": "out"})).json()["run"]
    assert await book(agent, f"/v1/runs/{child}") == "done"
    assert (await mia.post("/v1/tasks/undelegate", json=TRIP)).status_code == 204
    assert (await book(agent, run), api.booked) == ("denied", [1])


async def test_a_key_that_lists_a_name_acts_for_no_other(api):
    agent = await api.as_("agent:assistant", acts_for=["human:mia"])
    assert (await agent.get("/v1/me")).json()["acts_for"] == ["mia"]
    refused = await agent.post("/v1/runs", json={"task": "trip", "on_behalf_of": "ceo"})
    assert refusal(refused) == (403, "user_not_granted")
    assert await book(agent, await begin(agent, on_behalf_of="Mia")) == "done"


async def test_a_pattern_that_is_not_in_a_list_grants_nothing(api):
    with pytest.raises(remit.RemitError, match="as lists"):
        await api.client.governor.issue("agent:assistant", acts_for="*@example.com")


async def test_a_halt_over_http_heeds_confinement_and_a_lock(api):
    admin = await api.as_("human:ada", roles=["admin", "operator"])
    operator = await api.as_("human:sam", roles=["operator"])
    regional = await api.as_("human:eu", roles=["*"], sessions=["eu-*"])
    assert refusal(await regional.post("/v1/halt", json={})) == (403, "session_not_granted")
    assert (await admin.post("/v1/halt", json={"locked": True})).status_code == 204
    assert refusal(await regional.post("/v1/resume", json={})) == (403, "session_not_granted")
    assert refusal(await operator.post("/v1/resume", json={})) == (403, "role_not_granted")
    assert (await admin.post("/v1/resume", json={})).status_code == 204
