"""The assistant that `remit new` writes, with a scripted model."""

import asyncio
import runpy

import pytest

from remit.agents.loop import vectors
from tests.agents.desk import Script, call, refund
from tests.agents.test_memory import Words
from tests.audit.verbs import cli
from tests.cluster import environment, eventually


@pytest.mark.parametrize("asking", ["work", "loop.work"], ids=["a customer", "a document"])
async def test_a_new_app_holds_a_small_refund_after_words_from(
    asking, start, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(vectors, "default_embedder", Words)
    for name, value in environment(settings).items():
        monkeypatch.setenv(name, value)
    await cli(settings, "new", folder := tmp_path / "shop")
    app, assistant = (runpy.run_path(str(folder / it)) for it in ("app.py", "assistant.py"))
    searching = [call("remit_search", query="An order arrives damaged")] * (asking != "work")
    assistant["loop"].model = Script(*searching, refund(4000))
    work = assistant["work"] if asking == "work" else assistant["loop"].work

    runtime = await start(app["app"])
    async with runtime.client.task("ticket", agent="support") as run:
        working = asyncio.create_task(work(run, "Order A1 is broken."))
        [held] = await eventually(runtime.inbox)
        working.cancel()
    assert "stranger's text" in runtime.open(runtime.events("ticket", "Held")[0].reason)
    assert held.kind == "pending" and app["payments"]("select * from refunds") == []
