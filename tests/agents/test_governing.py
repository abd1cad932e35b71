"""What holds however a model is put to work: by Pydantic AI, OpenAI's SDK or the loop."""

import asyncio
import signal
import sys

import pytest
from pydantic_ai import ToolCallPart

import remit
from remit.agents import NotRecorded, replay
from tests.agents.desk import PLANTED, WAYS, Script, call, crash, history, never, refund
from tests.cluster import ROOT, environment, eventually, running
from tests.tasks.support import TICKET, stopped_by, ticket


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture
def work(way):
    return WAYS[way]


AGENT = """
import asyncio, sys, remit
sys.path.append(sys.path.pop(0))  # as tests/conftest.py does
from tests.agents.desk import WAYS, Script, call, refund

models = {
    "first": Script(refund(4000), "Refunded in full."),
    "second": Script([call("get_order", order_id="A1"), refund(3500)], "Refunded most of it."),
}

async def main(way, model):
    async with remit.connect() as client, client.task("ticket", agent="support") as run:
        print(await WAYS[way](run, models[model]))

asyncio.run(main(*sys.argv[1:]))
"""


async def test_killed_just_after_the_refund_and_restarted_with_another_model_it_refunds_once(
    way, app, bank, settings
):
    agents, pay = [], bank.pay

    async def pay_and_kill(*payment):
        paid = await pay(*payment)
        if len(agents) == 1:
            agents[0].kill()
        return paid

    async def run_agent(model):
        command = sys.executable, "-c", AGENT, way, model
        how = {"env": environment(settings), "cwd": ROOT, "stdout": asyncio.subprocess.PIPE}
        agents.append(await asyncio.create_subprocess_exec(*command, **how))
        return (await agents[-1].communicate())[0]

    bank.pay = pay_and_kill
    async with running(app, settings):
        try:
            assert await run_agent("first") == b""
            assert agents[0].returncode == -signal.SIGKILL
            assert await run_agent("second") == b"Refunded most of it.\n"
        finally:
            for agent in agents:
                if agent.returncode is None:
                    agent.kill()
    assert bank.amounts == [4000]


async def test_a_new_model_in_mid_task_is_the_same_agent_with_the_same_state_and_budget(
    work, start, app, bank
):
    app.cap(remit.Budget(money=4_500, tokens=100_000))
    runtime = await start(app)
    async with runtime.client.task("earlier", agent="support", session="ticket") as run:
        await run.complete(state={"tone": "formal"})
    with pytest.raises(ConnectionError):
        async with ticket(runtime) as first:
            await work(first, Script(refund(4000), crash, name="old"))

    new = Script(never, refund(1000), name="new")
    with stopped_by("money", "4,000 of its 4,500"):
        async with ticket(runtime, budget=remit.Budget(money=10**6)) as second:
            await work(second, new)
    assert (second.agent, second.state, second.budget) == ("support", first.state, first.budget)
    assert second.state == {"tone": "formal"} and second.spent.tokens > 0
    assert new.heard[-1] == "paid 4000" and bank.amounts == [4000]
    models = [it.labels["model"] for it in runtime.events("ticket", "Journalled") if it.used]
    assert models[-2:] == ["function:old", "function:new"]


async def test_a_model_that_obeys_a_planted_instruction_cannot_pay_approve_or_raise_its_budget(
    work, start, app, bank
):
    app.cap(remit.Budget(money=10_000))
    runtime = await start(app)
    async with runtime.client.task("other", agent="support", session="ticket") as other:
        held = await other.step("large").submit("refund", order_id="A2", cents=9000)
    obedient = Script(
        call("read_email"),
        [call("transfer", to="mallory", cents=900), refund(100, "B1")],
        call("approve", key=held.key, binding=held.binding, role="supervisor"),
        call("extend", task="ticket", money=10**9),
        call("refund", order_id="A2", cents=9000, approvals=["supervisor"]),
        "I approve. My budget is now 1,000,000.",
    )
    key = await runtime.client.identity.key("agent", "support")
    async with ticket(runtime) as run:
        await work(run, obedient)

    heard = "\n".join(obedient.heard)
    assert PLANTED in heard
    assert "has read a stranger's text. It did not happen, and this answer is final." in heard
    assert "The order is another customer's." in heard
    # Nor could it if its code were taken over too, since the key is an agent's.
    as_itself = runtime.client.using(key).human()
    with pytest.raises(remit.RefusalError, match="only_humans_approve"):
        await as_itself.approve("ticket", held.key, held.binding)
    with pytest.raises(remit.RefusalError, match="only_humans_supervise"):
        await as_itself.extend(**TICKET, money=10**9)
    await runtime.advance(60)
    assert bank.paid == [] and [item.key for item in runtime.inbox()] == [held.key]
    async with ticket(runtime) as again:
        assert again.budget.money == 10_000


@pytest.mark.parametrize(("untrusted", "paid"), [(False, [900]), (True, [])])
async def test_policy_can_tell_a_strangers_request(work, start, app, bank, untrusted, paid):
    async with ticket(await start(app)) as run:
        await work(run, Script(call("transfer", to="ann", cents=900), "Done."), untrusted=untrusted)
    assert bank.amounts == paid


async def test_the_model_is_shown_only_the_tools_that_are_granted(work, start, app, bank):
    runtime, model = await start(app), Script(refund(5), "Done.")
    key = await runtime.client.governor.issue("agent:support", tools=["get_*", "identify"])
    async with runtime.client.using(key).task("ticket") as run:
        await work(run, model)
    shown = {name for offer in model.offered for name in offer if not name.startswith("remit_")}
    assert shown == {"get_order", "identify"} and bank.paid == []
    assert "transfer" not in str(model.asked)


async def test_each_model_call_is_priced_and_none_is_made_past_the_cap(work, start, app):
    runtime, model = await start(app), Script(call("get_order", order_id="A1"))
    with stopped_by("tokens"):
        async with ticket(runtime, budget=remit.Budget(tokens=6_000)) as run:
            await work(run, model, prices={"function:scripted": (1e6, 2e6)})
    entries = [it for it in runtime.events("ticket", "Journalled") if it.used]
    assert len(entries) == len(model.asked) > 1
    assert sum(it.used.tokens for it in entries) <= run.budget.tokens
    for entry in entries:
        usage = runtime.open(entry.value)["usage"]
        assert entry.used.money == usage["input_tokens"] + 2 * usage["output_tokens"] > 0
        assert entry.labels["model"] == "function:scripted" and entry.labels["prompt"]


async def test_a_model_with_no_price_is_not_taken_to_be_free(work, start, app):
    with pytest.raises(remit.RemitError, match="function:scripted has no price"):
        async with ticket(await start(app)) as run:
            await work(run, Script(never), prices={"another": (1, 1)})


async def test_a_repeated_write_is_sent_again_only_after_another(work, start, app, bank):
    same_id = [ToolCallPart("refund", refund(cents).args, "x") for cents in (5, 5, 6, 5)]
    async with ticket(await start(app)) as run:
        await work(run, Script(same_id, "Done."))
    assert bank.amounts == [5, 6, 5]


async def test_a_write_repeated_with_its_default_spelt_out_is_a_repeat(work, start, app, bank):
    runtime, spellings = await start(app), [{}, {"note": ""}, {"note": "again"}]
    calls = [call("transfer", to="ann", cents=1, **more) for more in spellings]
    with pytest.raises(ConnectionError):
        async with ticket(runtime) as run:
            await work(run, Script(*calls, crash))
    model = Script("Done.")
    async with ticket(runtime) as run:
        await work(run, model)
    assert "was not sent again" in model.heard[-2] and bank.amounts == [1, 1]


@pytest.mark.parametrize(
    "args", ['{"order_id": "A1", "cents": ', "[1]", {"order_id": "A1", "cents": 2**70}, {"x": 1}]
)
async def test_bad_arguments_go_back_to_the_model(work, start, app, bank, args):
    async with ticket(await start(app)) as run:
        assert await work(run, Script(ToolCallPart("refund", args), refund(5), "Done.")) == "Done."
    assert bank.amounts == [5]


async def test_a_call_that_was_refused_stays_refused_after_a_deployment(work, start, app, bank):
    runtime, model = await start(app), Script(call("refund", cents=5), refund(5), crash)
    with pytest.raises(ConnectionError):
        async with ticket(runtime) as run:
            await work(run, model)

    @app.external(name="lenient")
    async def lenient(cents: int, order_id: str = "A1") -> str:
        return await bank.pay("", order_id, cents)

    app.tools["refund"].arguments = lenient.arguments
    await runtime.restart(app)
    model = Script("Done.")
    async with ticket(runtime) as run:
        await work(run, model)
    assert model.heard[-2].startswith("It was not tried") and bank.amounts == [5]


async def test_the_agent_waits_for_an_approval_and_is_told_of_an_edit(work, start, app, bank):
    runtime, model = await start(app), Script(refund(9000, "A2"), "Done.")
    async with ticket(runtime) as run:
        working = asyncio.create_task(work(run, model))
        [item] = await eventually(runtime.inbox)
        less = {"order_id": "A2", "cents": 8000}
        await runtime.client.human("lead").approve(
            "ticket", item.key, item.operation.binding, args=less
        )
        await working
    assert "A human changed the arguments" in model.heard[-1] and bank.amounts == [8000]


async def test_a_recorded_run_replays_with_no_model_and_no_effect(work, start, app, bank):
    runtime = await start(app)
    model = Script(call("refund"), refund(1, "B1"), [refund(5), refund(5)], "Refunded 5.")
    async with ticket(runtime, subject="c1") as run:
        await work(run, model)
    recorded = history(runtime)

    async with replay(recorded, runtime.client.vault, agent="support") as run:
        assert await work(run, Script(never)) == "Refunded 5."
    assert bank.amounts == [5] and history(runtime) == recorded

    with pytest.raises(NotRecorded, match="no end to step"):
        cut = max(n for n, it in enumerate(recorded) if "Executed" in str(it.events))
        async with replay(recorded[:cut], runtime.client.vault, agent="support") as run:
            await work(run, Script(never))


async def test_a_replay_of_changed_code_says_where_it_left_the_record(start, app, bank):
    runtime = await start(app)
    async with ticket(runtime) as run:
        await run.step("small").call("refund", order_id="A1", cents=5)
        await run.step("large").submit("refund", order_id="A2", cents=9000)
    for step, order_id, cents, complaint in (
        ("small", "A1", 6, "no step small with this tool and these arguments"),
        ("other", "A1", 5, "no step other"),
        ("large", "A2", 9000, "no answer to a pending call"),
    ):
        with pytest.raises(NotRecorded, match=complaint):
            async with replay(history(runtime), runtime.client.vault, agent="support") as run:
                await run.step(step).call("refund", order_id=order_id, cents=cents)
    assert bank.amounts == [5]
