import asyncio

import pytest

from remit.console.api.limits import MAX_BODY_BYTES
from tests.api.support import begin, refund, refusal, served
from tests.bank import bank_app


@pytest.fixture
async def agent(api):
    return await api.as_("agent:support")


@pytest.fixture
async def sam(api):
    return await api.as_("human:sam", roles=["supervisor", "operator"])


async def test_a_proposal_sent_many_times_and_by_a_later_run_pays_once(agent, bank):
    first = await begin(agent, "a/b?c")
    answers = await asyncio.gather(*(refund(agent, first, 40, step="x/y") for _ in range(5)))
    assert {answer.json()["result"] for answer in answers} == {"paid 40"}
    second = await begin(agent, "a/b?c")
    again = (await refund(agent, second, 40, step="x/y")).json()
    assert (again["outcome"], again["skipped"], bank.amounts) == ("done", True, [40])
    assert refusal(await refund(agent, first, 40)) == (409, "run_fenced")
    assert refusal(await refund(agent, second, 41, step="x/y")) == (409, "key_conflict")
    for _ in range(2):
        verdict = await agent.post(f"{second}/complete", json={"state": {"refunds": 1}})
        assert verdict.json()["passed"] is True
    later = await agent.post("/v1/runs", json={"task": "next", "session": "a/b?c"})
    assert later.json()["state"] == {"refunds": 1}


async def test_only_a_human_approves_and_an_edit_is_what_is_paid(agent, sam, bank):
    run = await begin(agent)
    held = (await refund(agent, run, 9000, "A2")).json()
    assert (held["outcome"], held["roles"]) == ("pending", ["supervisor"])
    path, yes = f"/v1/operations/{held['key']}/approve", {"session": "ticket"}
    yes["binding"] = held["binding"]
    assert refusal(await agent.post(path, json=yes)) == (403, "only_humans_approve")
    assert refusal(await sam.post(path, json=yes | {"arg": {}})) == (422, "invalid_request")
    edit = {"order_id": "A2", "cents": 8000}
    assert (await sam.post(path, json=yes | {"args": edit})).status_code == 204
    assert refusal(await sam.post(path, json=yes)) == (409, "not_pending")
    assert (await refund(agent, run, 9000, "A2")).json()["edited"] == edit
    assert bank.amounts == [8000]


async def test_a_rejected_or_withdrawn_call_is_never_paid(agent, sam, bank):
    run = await begin(agent)
    keys = [(await refund(agent, run, 9000 + n, "A2", f"s{n}")).json()["key"] for n in range(3)]
    await sam.post(f"/v1/operations/{keys[0]}/reject", json={"session": "ticket", "reason": "no"})
    await sam.post(f"/v1/operations/{keys[1]}/withdraw", json={"session": "ticket"})
    await agent.delete(f"{run}/steps/s2")
    ends = [(await refund(agent, run, 9000 + n, "A2", f"s{n}")).json() for n in range(3)]
    assert [end["status"] for end in ends] == ["rejected", "withdrawn", "withdrawn"]
    assert (ends[0]["reason"], bank.paid) == ("no", [])


async def test_a_human_settles_an_ambiguous_write(bank):
    bank.faults.append(("after", ConnectionError()))
    async with served(bank_app(bank, probe=False)) as api:
        agent, sam = await api.as_("agent:a"), await api.as_("human:sam", roles=["operator"])
        run = await begin(agent)
        doubt = (await refund(agent, run, 5)).json()
        assert doubt["outcome"] == "ambiguous"
        path = f"/v1/operations/{doubt['key']}"
        found = {"session": "ticket", "attempt": doubt["attempt"], "happened": True, "result": "ok"}
        assert (await sam.post(f"{path}/resolve", json=found)).status_code == 204
        assert ((await refund(agent, run, 5)).json()["result"], bank.amounts) == ("ok", [5])
        undo = await sam.post(f"{path}/undo", json={"session": "ticket"})
        assert refusal(undo) == (409, "not_undoable")


async def test_a_halt_stops_writes_until_the_resume(agent, sam, bank):
    run = await begin(agent)
    assert refusal(await agent.post("/v1/halt", json={})) == (403, "only_humans_supervise")
    await sam.post("/v1/halt", json={"tool": "refund"})
    await refund(agent, run, 5)
    assert bank.paid == []
    await sam.post("/v1/resume", json={"tool": "refund"})
    assert (await refund(agent, run, 5)).json()["outcome"] == "done"


async def test_the_first_journal_entry_stands_and_counts_against_the_budget(agent):
    run = await begin(agent)
    missing = await agent.post(f"{run}/recall/reply", json={"tokens": 100})
    assert refusal(missing) == (404, "unknown_entry")
    for text in ("first", "second"):
        entry = {"value": text, "used": {"tokens": 7}}
        assert (await agent.put(f"{run}/journal/reply", json=entry)).json() == {"value": "first"}
    later = (await agent.post("/v1/runs", json={"task": "ticket"})).json()
    assert (later["spent"]["tokens"], later["spent"]["steps"]) == (7, 1)
    assert (await agent.post(f"/v1/runs/{later['run']}/recall/reply")).json() == {"value": "first"}


async def test_the_journal_keeps_no_credential(agent):
    run, token = await begin(agent), "ghp_" + "a1B2" * 9
    await agent.put(f"{run}/journal/reply", json={"value": f"use {token} now"})
    kept = (await agent.post(f"{run}/recall/reply")).json()["value"]
    assert kept.startswith("use ") and token not in kept


async def test_a_stopped_task_goes_on_only_when_a_human_says_so(agent, sam, bank):
    run, task = await begin(agent, budget={"money": 10}), {"session": "ticket", "task": "ticket"}
    task["agent"] = "support"
    assert refusal(await refund(agent, run, 15)) == (409, "task_stopped")
    assert (await sam.post("/v1/tasks/extend", json=task | {"money": 5})).status_code == 204
    assert (await refund(agent, run, 15)).json()["outcome"] == "done"
    question = {"question": "More?"}
    assert refusal(await agent.post(f"{run}/escalate", json=question)) == (409, "task_stopped")
    await sam.post("/v1/tasks/extend", json=task | {"note": "No."})
    assert (await agent.post(f"{run}/escalate", json=question)).json() == {"note": "No."}
    child = (await agent.post(f"{run}/children", json={"task": "sub"})).json()
    assert child["task"] == "ticket/sub"
    assert (await sam.post("/v1/tasks/cancel", json=task)).status_code == 204
    assert refusal(await refund(agent, f"/v1/runs/{child['run']}", 0)) == (409, "task_stopped")
    assert bank.amounts == [15]


async def test_an_agent_cannot_act_in_anothers_session_or_run(api, agent):
    run, other = await begin(agent), await api.as_("agent:other", tools=["get_*"])
    assert refusal(await refund(other, run, 5)) == (404, "unknown_run")
    assert refusal(await refund(agent, run[:-4], 5)) == (404, "unknown_run")
    taking = await other.post("/v1/runs", json={"task": "ticket"})
    assert refusal(taking) == (403, "session_not_granted")
    assert [tool["name"] for tool in (await other.get("/v1/tools")).json()] == ["get_order"]


async def test_a_subjects_arguments_never_reach_the_log_in_the_clear(api, agent):
    run = await begin(agent, subject="c1")
    call = {"tool": "identify", "args": {"customer": "Zenobia"}}
    assert (await agent.put(f"{run}/steps/who", json=call)).json()["result"] == "Zenobia"
    log = api.runtime._log
    assert not any(b"Zenobia" in each.value for part in log.commands + log.events for each in part)


def proposal(args):
    return '{"tool": "get_order", "args": {"order_id": ' + args + "}}"


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ("{", (422, "invalid_request")),
        ('{"tool": "\\u0000"}', (422, "invalid_request")),
        ('{"tool": "\\ud800"}', (422, "invalid_request")),
        ('{"tool": "x", "\\ud800": 1}', (422, "invalid_request")),
        ('{"tool": "nothing"}', (404, "unknown_tool")),
        (proposal("7"), (422, "invalid_arguments")),
        (proposal("NaN"), (422, "bad_payload")),
        (proposal('"\\ud800"'), (422, "bad_payload")),
        (proposal("9" * 30), (422, "bad_payload")),
        (proposal("[" * 300 + "]" * 300), (422, "bad_payload")),
        (proposal("[" * 100_000), (400, "bad_request")),
        (" " * (MAX_BODY_BYTES + 1), (413, "oversized")),
    ],
    ids=lambda value: str(value)[-24:],
)
async def test_bad_input_is_refused_by_name(agent, body, answer):
    path, json = f"{await begin(agent)}/steps/s", {"Content-Type": "application/json"}
    assert refusal(await agent.put(path, content=body, headers=json)) == answer


async def test_a_body_of_undeclared_length_is_capped_too(agent):
    async def chunks():
        for _ in range(3):
            yield b" " * (MAX_BODY_BYTES // 2)

    assert refusal(await agent.post("/v1/runs", content=chunks())) == (413, "oversized")
