"""The examples on the pages about the loop and the Pydantic AI adapter run."""

from pydantic_ai import Agent

from remit.agents.loop import vectors
from tests.agents.desk import GOAL, Script, call, never, refund
from tests.agents.test_memory import RETURNS, Words
from tests.agents.test_pydantic_ai import approve
from tests.cluster import environment, running
from tests.tasks.support import ticket
from tests.tasks.test_docs import examples_of  # noqa: F401


async def test_loop(examples_of, app, bank, settings, tmp_path, monkeypatch):  # noqa: F811
    (tmp_path / "help").mkdir()
    (tmp_path / "help" / "terms.md").write_text(RETURNS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(vectors, "default_embedder", Words)
    for name, value in environment(settings).items():
        monkeypatch.setenv(name, value)
    page = examples_of("loop.md")
    page["loop"].small = Script(never)
    page["loop"].model = model = Script(call("remit_search", query="lamp"), refund(5), "Refunded.")

    async with running(app, settings) as client:
        assert await page["handle"](client, "one", "Cancel order A1") == "paid 4000"
        assert await page["handle"](client, "two", "My lamp is broken.") == "Refunded."
    assert "refunded in full" in model.heard[1]
    page["loop"].model = Script(never)
    assert [await page["again"](client, it) for it in ("one", "two")] == ["paid 4000", "Refunded."]
    assert bank.amounts == [4000, 5]


async def test_pydantic_ai(examples_of, start, app, bank):  # noqa: F811
    page, runtime = examples_of("pydantic-ai.md"), await start(app)
    assert await page["handle"](runtime.client, Agent(Script(refund(5), "Done.")), "other", GOAL)

    agent = Agent(Script(refund(9000, "A2"), "It waits.", "It is paid."))
    async with ticket(runtime) as run:
        history = await page["chat"](run, agent, "m1", GOAL, [])
        await approve(runtime)
        history = await page["follow_up"](run, agent, history)
    assert history[-1].text == "It is paid." and bank.amounts == [5, 9000]
