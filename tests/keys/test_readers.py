"""The two indexes and `remit tail` read the log by themselves, and take no stranger's word."""

import asyncio

import pytest

import remit
from remit.insight.history.feeds import MemoryFeed
from remit.insight.history.following import History
from remit.projections.projection import ViewBehind
from remit.projections.search.index import SearchIndex
from remit.streams import log
from remit.streams.client.rotating import rotate, vouch
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import apply, serving
from tests.keys.support import InMemory, following, signed_by, without_root, write


async def test_the_history_takes_no_decision_under_a_retired_secret(tmp_path):
    it = InMemory()
    await it.client.human("admin").apply(bank_app(Bank()))
    async with it.client.task("ticket", agent="support"):
        pass
    true = [each for each in it.log.read_events() if each.key == b"ticket"][-1]
    await rotate(it.client, 0)
    await vouch(it.client)

    def indexed():
        history = History(tmp_path, MemoryFeed(it.log), it.client.vault, it.keyring)
        history.catch_up()
        with history.store() as store:
            return len(list(store.decisions("ticket")))

    before, events = indexed(), it.log.events[true.partition]
    for keyring, more in ((it.old, 0), (it.new, 1)):
        events.append(signed_by(keyring, following(true))._replace(offset=len(events)))
        assert indexed() == before + more


async def test_with_the_public_key_neither_search_nor_tail_takes_a_forged_decision(settings):
    await apply(app := bank_app(Bank()), settings)
    roles = serving(app, settings, "decider")
    async with roles, remit.connect(settings) as client, client.task("ticket", agent="support"):
        pass
    public_key = settings.keyring().signing_key.public
    index = SearchIndex(without_root(settings, public_key=public_key))
    await asyncio.to_thread(index.catch_up)
    last = [each for each in log.everything(settings, "events") if each.key == b"ticket"][-1]
    write(settings, "events", following(last, command_id="forged", events=()))

    with pytest.raises(ViewBehind, match="it has no attestation"):
        await asyncio.to_thread(index.catch_up)
    told = await cli(settings, "tail", "ticket", "--no-follow", REMIT_PUBLIC_KEY=public_key)
    assert " ".join(told.split()).count("is left out") == 1
