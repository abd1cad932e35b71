"""A graph that is run again, from nothing or from a checkpoint, by a model that has changed."""

import asyncio
import signal
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

import remit
from remit.agents.langgraph import govern
from tests.cluster import ROOT, environment, running
from tests.langgraph.support import GOAL, GRAPHS, Script, prebuilt, refund, work
from tests.tasks.support import stopped_by, ticket

THREAD = {"configurable": {"thread_id": "1"}}
AGENT = """
import asyncio, sys
sys.modules["pydantic_ai"] = None  # its extra does not install that
import remit
from tests.langgraph.support import GOAL, Script, call, manual, refund

models = {
    "first": Script(refund(4000), "Refunded in full."),
    "second": Script([call("get_order", order_id="A1"), refund(3500)], "Refunded most of it."),
}

async def main(model):
    async with remit.connect() as client:
        await manual["handle"](client, model, "ticket", GOAL)
    print(model.heard)

asyncio.run(main(models[sys.argv[1]]))
"""


async def test_killed_just_after_the_refund_and_restarted_with_another_model_it_refunds_once(
    app, bank, settings
):
    agents, pay = [], bank.pay

    async def pay_and_kill(*payment):
        paid = await pay(*payment)
        if len(agents) == 1:
            agents[0].kill()
        return paid

    bank.pay = pay_and_kill
    how = {"env": environment(settings), "cwd": ROOT, "stdout": asyncio.subprocess.PIPE}
    async with running(app, settings):
        try:
            for model in ("first", "second"):
                command = sys.executable, "-c", AGENT, model
                agents.append(await asyncio.create_subprocess_exec(*command, **how))
                heard, _ = await agents[-1].communicate()
        finally:
            if agents[-1].returncode is None:
                agents[-1].kill()
    assert [agent.returncode for agent in agents] == [-signal.SIGKILL, 0]
    assert (bank.amounts, heard) == ([4000], b"['paid 4000']\n")


async def test_a_new_model_in_mid_task_is_the_same_agent_with_the_same_state_and_budget(
    start, app, bank
):
    app.cap(remit.Budget(money=4_500, tokens=100_000))
    runtime = await start(app)
    async with runtime.client.task("earlier", agent="support", session="ticket") as run:
        await run.complete(state={"tone": "formal"})
    with pytest.raises(ConnectionError):
        async with ticket(runtime) as first:
            await work(first, Script(refund(4000), ConnectionError, name="old"))

    new = Script(AssertionError, refund(1000), name="new")
    with stopped_by("money", "4,000 of its 4,500"):
        async with ticket(runtime, budget=remit.Budget(money=10**6)) as second:
            await work(second, new)
    assert (second.agent, second.budget) == ("support", first.budget)
    assert second.state == {"tone": "formal"} and second.spent.tokens > 0
    assert new.heard == ["paid 4000"] and bank.amounts == [4000]
    models = [it.labels["model"] for it in runtime.events("ticket", "Journalled") if it.used]
    assert models == ["script:old", "script:new"]


@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
@pytest.mark.parametrize("resend", [False, True], ids=["None", "the same message"])
async def test_a_resume_from_any_checkpoint_however_old_repeats_nothing(
    graph, resend, start, app, bank
):
    runtime, saver = await start(app), InMemorySaver()
    asked = {"messages": [HumanMessage(GOAL, id="m1")]}
    async with ticket(runtime) as run:
        agent = graph(await govern(run), Script(refund(5), refund(5), refund(6), "Done."), saver)
        await agent.ainvoke(asked, THREAD)
    checkpoints = [it.config async for it in agent.aget_state_history(THREAD)]
    assert len(checkpoints) == 9
    for checkpoint in checkpoints:
        async with ticket(runtime) as run:
            agent = graph(await govern(run), Script(AssertionError), saver)
            result = await agent.ainvoke(asked if resend else None, checkpoint)
        assert [len(result["messages"]), result["messages"][-1].text] == [8, "Done."]
    assert bank.amounts == [5, 6]


async def test_a_new_message_under_an_old_name_is_refused_and_not_answered_from_the_journal(
    start, app, bank
):
    runtime, saver = await start(app), InMemorySaver()

    async def say(text, saver):
        async with ticket(runtime) as run:
            agent = prebuilt(await govern(run), Script(refund(5), "Done.", refund(6), "."), saver)
            await agent.ainvoke({"messages": [text]}, THREAD)

    await say("yes", saver)
    with pytest.raises(remit.RemitError, match="another prompt"):
        await say("no", None)
    with pytest.raises(remit.RemitError, match="give None as the input"):
        await say("yes", saver)
    assert bank.amounts == [5]


async def test_a_fallback_to_another_model_does_not_shift_the_journals_names(start, app, bank):
    runtime = await start(app)
    for first in (Script(ConnectionError), Script(refund(7), "Done.")):
        async with ticket(runtime) as run:
            governed = await govern(run)
            second = governed.model(Script(refund(5), "Done."))
            agent = create_agent(
                governed.model(first), governed.tools, middleware=[ModelFallbackMiddleware(second)]
            )
            await agent.ainvoke({"messages": [GOAL]})
    assert bank.amounts == [5]


async def test_parallel_nodes_each_get_their_own_reply_back_whichever_asks_first(start, app):
    runtime = await start(app)

    def node(model, before, done):
        async def ask(state):
            await (before.wait() if before else asyncio.sleep(0))
            reply = await model.ainvoke(state["messages"])
            done.set()
            return {"messages": [reply]}

        return ask

    for order in ("ab", "ba"):
        async with ticket(runtime) as run:
            governed, graph, before = await govern(run), StateGraph(MessagesState), None
            for name in order:
                model, done = governed.model(Script(f"{name} in {order}")), asyncio.Event()
                graph.add_node(name, node(model, before, done)).add_edge(START, name)
                before = done
            result = await graph.compile().ainvoke({"messages": [GOAL]})
        assert [it.text for it in result["messages"][1:]] == ["a in ab", "b in ab"]
