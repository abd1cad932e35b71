"""With no owner running, what was answered and never committed is history all the same."""

import asyncio

import pytest

import remit
from remit.insight.audit.erasing import news_of
from remit.insight.audit.export_folder import Export
from remit.insight.audit.exporting import latest_seals
from remit.projections.engine.rebuild import rebuild
from remit.projections.queries.views import ViewBehind, Views
from remit.streams import log
from remit.streams.checks import blob_store
from remit.streams.client.releases import LossesNotAccepted
from remit.streams.decider.transaction import Transaction
from remit.streams.kafka import clients
from tests.audit.verbs import cli
from tests.cluster import eventually, serving
from tests.streams import till
from tests.streams.support import lone_owner, session_on

SESSION, KEYLESS = session_on(0), {"REMIT_ROOT_SECRET": None}


@pytest.fixture
async def held(client, settings, monkeypatch):
    """A payment that waits for a human, and that only an aborted transaction knows of."""
    blob_store.mark(settings)
    key = await client.governor.issue("agent:clerk")
    with monkeypatch.context() as patch:
        patch.setattr(Transaction, "commit_at_s", lambda *_, **__: float("inf"))
        async with (
            lone_owner(settings.model_copy(update={"seal_every_s": 0.01}), 0) as address,
            remit.connect(settings.model_copy(update={"address": address})) as agent,
        ):
            await eventually(lambda: agent.link.bus.is_direct(0))
            async with agent.using(key).task(SESSION) as run:
                held = await run.step("pay").submit(till.pay, number=till.NEEDS_A_HUMAN)
            fence = clients.producer(settings, f"{settings.namespace}.decider.0")
            await asyncio.to_thread(fence.init_transactions, 30)
    assert not own(log.everything(settings))
    return held


def own(records):
    return [record for record in records if record.key == SESSION.encode()]


async def test_audits_and_releases_include_the_tail_or_refuse(held, client, settings, tmp_path):
    committed = len(list(log.everything(settings)))
    assert all(seal.size <= committed for seal in latest_seals(settings))
    assert (await cli(settings, "verify", "--json"))["decisions"] == committed + 2
    await cli(settings, "export", "--all", "-o", tmp_path / "export")
    exported = own(Export(tmp_path / "export").records("events", 0))
    assert [bool(record.command) for record in exported] == [True, True]
    assert len(own(news_of(settings)())) == 2  # as an erasure reads
    (policy := tmp_path / "none.cedar").write_text("forbid (principal, action, resource);")
    with pytest.raises(LossesNotAccepted) as refused:
        await client.human("admin").apply(remit.App("till", policy=policy), wait=False)
    (loss,) = refused.value.losses
    assert "cannot be read" not in loss.stake

    for words in (["verify"], ["export", "--all", "-o", tmp_path / "other"]):
        assert "Start a decider" in await cli(settings, *words, code=1, **KEYLESS)
    assert not (tmp_path / "other").exists()


async def test_a_view_has_not_caught_up_until_the_tail_is_rolled_forward(held, settings):
    await asyncio.to_thread(rebuild, settings, till.app)
    async with Views(settings) as views:
        with pytest.raises(ViewBehind):
            await views.catch_up(timeout_s=0.1)
        async with serving(till.app, settings, "decider", "projector"):
            await views.catch_up()
            assert (await views.operation(held.key)).status == "pending"
