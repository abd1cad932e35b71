"""What is particular to the built-in loop. test_governing.py has what the adapter shares."""

import re

import pytest
from pydantic_ai import ModelHTTPError, ModelResponse, RequestUsage, TextPart, UserError
from pydantic_ai.models.function import FunctionModel

import remit
from remit.agents import NotRecorded, replay
from remit.agents.loop import Loop
from remit.agents.model_requests import size_of
from remit.kernel.rules.tasks import provenance
from tests.agents.desk import GOAL, Script, call, crash, history, journal, never, refund, told_in
from tests.tasks.support import TICKET, stopped_by, ticket


async def work(runtime, loop, goal=GOAL, **terms):
    async with ticket(runtime, **terms) as run:
        return await loop.work(run, goal)


def with_a_workflow(model):
    loop = Loop(model)

    @loop.workflow(when=re.compile(r"Refund order \w+\.").fullmatch)
    async def refund_in_full(run, goal):
        order_id = goal.split()[-1].rstrip(".")
        order = await run.step("look").call("get_order", order_id=order_id)
        return await run.step("refund").call("refund", order_id=order_id, cents=order["cents"])

    return loop


@pytest.mark.parametrize(
    ("goal", "route", "paid"), [(GOAL, "refund_in_full", 4000), ("Half of A1 back?", "loop", 2000)]
)
async def test_the_model_is_asked_only_when_no_workflow_fits(start, app, bank, goal, route, paid):
    runtime, model = await start(app), Script(refund(2000), "Done.")
    result = await work(runtime, with_a_workflow(model), goal)
    assert result and result.route == route and bank.amounts == [paid]
    assert bool(model.asked) == (route == "loop")
    assert journal(runtime)["route"].labels == {"route": route}


async def test_a_task_keeps_its_route_when_a_workflow_is_added_or_taken_away(start, app, bank):
    runtime = await start(app)
    with pytest.raises(ConnectionError):
        await work(runtime, Loop(Script(refund(5), crash)))
    assert (await work(runtime, with_a_workflow(Script("Done.")))).route == "loop"
    assert bank.amounts == [5]

    runtime = await start(app)
    await work(runtime, with_a_workflow(Script(never)))
    with pytest.raises(remit.RemitError, match="began in the workflow refund_in_full"):
        await work(runtime, Loop(Script(never)))


async def test_a_workflow_that_fails_its_verifier_goes_to_a_human_and_not_to_the_model(
    start, app, bank
):
    verdicts = [remit.Verdict(False, "Not in the ledger yet."), remit.Verdict(True)]

    @app.verifier(agent="support")
    async def ledger(claim: remit.Claim) -> remit.Verdict:
        return verdicts.pop(0)

    runtime, loop = await start(app), with_a_workflow(Script(never))
    with stopped_by("request"):
        await work(runtime, loop)
    await runtime.client.human().extend(**TICKET)
    assert await work(runtime, loop) and bank.amounts == [4000]


async def test_a_false_claim_goes_back_to_the_model_and_state_is_committed_once(start, app, bank):
    @app.verifier(agent="support")
    async def paid(claim: remit.Claim) -> remit.Verdict:
        return remit.Verdict(bool(bank.paid), "" if bank.paid else "No refund was made.")

    runtime, model = await start(app), Script("Refunded!", refund(5), "Refunded 5.")
    loop = Loop(model, state=lambda state, answer: [*(state or ()), answer])
    for _ in range(2):
        assert (await work(runtime, loop)).answer == "Refunded 5."
    assert "The task is not done: No refund was made." in model.heard
    [commit] = runtime.events("ticket", "StateCommitted")
    assert runtime.open(commit.state) == ["Refunded 5."]


async def test_stale_state_ends_the_run_and_a_new_one_commits_with_no_model_call(start, app):
    runtime, model = await start(app), Script("Done.")
    loop = Loop(model, state=lambda state, _: (state or 0) + 1)
    async with ticket(runtime) as run:
        async with runtime.client.task("other", agent="support", session="ticket") as other:
            await other.complete(state=10)
        assert not await loop.work(run, GOAL)
    assert await work(runtime, loop) and len(model.asked) == 2
    assert runtime.open(runtime.events("ticket", "StateCommitted")[-1].state) == 11


async def test_the_models_question_stops_the_task_and_the_humans_note_answers_it(start, app, bank):
    runtime, model = await start(app), Script(call("remit_escalate", question="Which?"), "Done.")
    with stopped_by("request"):
        await work(runtime, Loop(model))
    await runtime.client.human().extend(**TICKET, note="A1.")
    assert await work(runtime, Loop(model)) and model.heard[-1] == "A human says: A1."


def down(_):
    raise ModelHTTPError(503, "scripted")


@pytest.mark.parametrize(
    ("line", "turns", "question"),
    [
        (down, 3, "failed 3 times in a row, up to act-3: status_code: 503"),
        (" ", 3, "the reply was empty"),
        ([refund(n) for n in range(17)], 3, "may make 16 calls, so none was made"),
        (call("no_such_tool"), 5, "It has taken 5 turns"),
        (call("remit_ask", question=7), 5, "It has taken 5 turns"),
    ],
)
async def test_a_model_that_gets_nowhere_ends_at_a_human_with_no_budget_set(
    start, app, bank, line, turns, question
):
    runtime, model = await start(app), Script(line)
    with stopped_by("request"):
        await work(runtime, Loop(model, max_turns=5))
    [stop] = runtime.events("ticket", "TaskStopped")
    assert question in runtime.open(stop.detail)
    assert len(model.asked) == 1 + turns and bank.paid == []


@pytest.mark.parametrize("name", ["gpt5", "openai:gpt-5"])
async def test_a_mistyped_model_or_a_missing_key_uses_no_budget_and_hinders_no_replay(
    start, app, monkeypatch, name
):
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    runtime = await start(app)
    with pytest.raises(UserError, match=r"Unknown model|OPENAI_API_KEY"):
        await work(runtime, Loop(name))
    with pytest.raises(NotRecorded, match="no journal entry plan"):
        async with replay(history(runtime), runtime.client.vault, agent="support") as run:
            await Loop(name).work(run, GOAL)
    async with ticket(runtime) as run:
        assert (run.spent.steps, run.spent.tokens) == (0, 0)
        await Loop(Script("Done.")).work(run, GOAL)
    async with replay(history(runtime), runtime.client.vault, agent="support") as run:
        assert (await Loop(name).work(run, GOAL)).answer == "Done."


async def test_half_an_emoji_in_a_reply_ends_no_task(start, app):
    async def reply(messages, info):
        usage = {"usage": RequestUsage(input_tokens=1, output_tokens=1)}
        return ModelResponse([TextPart("Done \ud83d")], **usage)

    assert (await work(await start(app), Loop(FunctionModel(reply)))).answer == r"Done \ud83d"


async def test_a_sub_question_goes_to_the_small_model_once_however_often_it_is_asked(start, app):
    runtime, small = await start(app), Script(name="small")
    asks = [call("remit_ask", question=it) for it in ("What is VAT?", " what is  VAT?")]
    with pytest.raises(ConnectionError):
        await work(runtime, Loop(Script(asks[0], crash, name="large"), small=small))
    large = Script(never, asks[1], "Done.", name="large")
    await work(runtime, Loop(large, small=small))

    assert len(small.asked) == 1 and large.heard[-2:] == ["Notes by small."] * 2
    entries = journal(runtime)
    assert {it.labels["kind"]: it.labels["model"] for it in entries.values() if it.used} == {
        "plan": "function:large",
        "act": "function:large",
        "answer": "function:small",
    }
    hit = entries["act-2.1/hit"]
    assert (hit.labels, runtime.open(hit.value), hit.used) == ({"cache": "ask"}, "act-1.1", None)


async def test_a_change_of_instructions_is_a_new_prompt_version(start, app):
    versions = []
    for instructions in ("Be brief.", "Be brief.", "Be kind."):
        runtime = await start(app)
        await work(runtime, Loop(Script("Done."), instructions=instructions))
        versions.append(journal(runtime)["act-1"].labels["prompt"])
    assert versions[0] == versions[1] != versions[2]


@pytest.mark.parametrize("trail_has_room", [True, False])
async def test_a_long_task_stays_in_its_window_and_still_knows_what_it_paid(
    start, app, bank, monkeypatch, trail_has_room
):
    @app.read
    async def page(number: int) -> str:
        return f"page {number} " + "é" * 5_000

    if not trail_has_room:
        monkeypatch.setattr(provenance, "MAX_TRAIL_STEPS", 0)
    lines = iter([refund(5), *(call("page", number=n) for n in range(8)), "Done."])
    runtime, model, small = await start(app), Script(lambda _: next(lines)), Script(name="small")
    assert await work(runtime, Loop(model, small=small, window_tokens=900))

    assert max(map(size_of, model.asked)) <= 900 and model.heard[-1].endswith("é [cut]")
    assert "paid 5" in told_in(small.asked[0])[0] and "paid 5" not in str(model.heard)
    assert "Notes by small." in model.heard[0]
    assert 'refund {"order_id": "A1", "cents": 5}: done' in model.heard[0]
    compactions = [it for it in journal(runtime).values() if it.labels.get("kind") == "compact"]
    assert len(compactions) == len(small.asked) > 1
    assert len(runtime.events("ticket", "Remarked")) == len(compactions) * trail_has_room
    async with replay(history(runtime), runtime.client.vault, agent="support") as run:
        assert await Loop(Script(never), window_tokens=900).work(run, GOAL)


async def test_a_smaller_window_can_take_over_a_task_and_read_back_a_finished_one(start, app, bank):
    @app.read
    async def page(number: int) -> str:
        return "word " * 500

    lines = iter([call("page", number=1), call("page", number=2), refund(5)])
    runtime, model = await start(app), Script("Done.")
    with pytest.raises(ConnectionError):
        await work(runtime, Loop(Script(lambda messages: next(lines, None) or crash(messages))))
    assert await work(runtime, Loop(model, window_tokens=900))
    assert max(size_of(it) for it in model.asked) <= 900 and bank.amounts == [5]

    runtime, lines = await start(app), iter([*(call("page", number=n) for n in range(4)), "Done."])
    assert await work(runtime, Loop(Script(lambda _: next(lines))))
    assert await work(runtime, Loop(Script(never), window_tokens=500))


async def test_in_a_handler_the_loop_holds_no_process_while_it_waits(start, app, bank):
    model = Script(refund(9000, "A2"), "Done.")

    @app.handler(agent="support")
    async def handle(run: remit.Run) -> None:
        await Loop(model).work(run, run.input)

    runtime = await start(app)
    await runtime.client.human().assign("ticket", agent="support", input=GOAL)
    await runtime.advance(60)
    await runtime.restart()
    [item] = runtime.inbox()
    await runtime.client.human("lead").approve(item.session, item.key, item.operation.binding)
    await runtime.advance(1)
    assert bank.amounts == [9000] and len(model.asked) == 3
    assert runtime.events("ticket", "TaskCompleted")


@pytest.mark.parametrize(
    ("goal", "complaint"),
    [(" ", "is some text"), (None, "is some text"), ("x" * 20_000, "Shorten")],
)
async def test_a_bad_goal_is_refused_and_leaves_the_task_free(start, app, goal, complaint):
    runtime, loop = await start(app), Loop(Script("Done."))
    with pytest.raises(remit.RemitError, match=complaint):
        await work(runtime, loop, goal)
    assert await work(runtime, loop)


@pytest.mark.parametrize(
    "terms",
    [{"small_for": ["think"]}, {"window_tokens": 10}, {"max_turns": 0}, {"max_tokens": "9"}],
)
def test_bad_terms_are_refused_at_once(terms):
    with pytest.raises(remit.RemitError, match=r"no kind of step|must be a whole number"):
        Loop("test", **terms)


@pytest.mark.parametrize(
    "terms", [{"documents": "help"}, {"memory": True}, {"variants": {"v2": "Be brief."}}]
)
def test_an_option_of_the_wrong_kind_is_refused_at_once(terms):
    with pytest.raises(remit.RemitError, match=r"^Give "):
        Loop("test", **terms)
