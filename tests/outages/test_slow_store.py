"""A blob store that answers, but slowly."""

import asyncio
import threading
from contextlib import suppress
from unittest.mock import patch

import httpx
import pytest

from remit.infra.folder import remembered_ports
from remit.schemas.errors import RefusalError
from remit.schemas.vault import key_name
from remit.storage import vault
from remit.storage.blobs import Blobs
from remit.storage.subjects import PERSONAL, Subject
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import running
from tests.outage import marked_vault


async def refund(client, subject, cents):
    async with client.task(subject, agent="support", subject=subject) as run:
        return await run.step("refund").call("refund", order_id="A1", cents=cents)


async def test_a_key_is_read_once_in_a_while_and_serves_no_longer(tmp_path):
    blobs = marked_vault(tmp_path).blobs
    kept, subject = vault.Vault(blobs, keeps_keys_s=2), Subject(blobs, "test", "ada")
    key_id = subject.enrol()
    with patch.object(vault, "time") as time:
        time.monotonic.return_value = 100
        payload = await kept.awrap("hers", key_id)
        subject.destroy(key_id)
        time.monotonic.return_value = 101.9
        assert await kept.aopen(payload) == "hers"
        assert await kept.awrap("hers", key_id) == payload
        time.monotonic.return_value = 102
        with pytest.raises(RefusalError, match="payload_erased"):
            await kept.aopen(payload)


async def test_writes_under_a_kept_key_do_not_go_to_the_store(settings, monkeypatch):
    monkeypatch.setattr("remit.streams.settings.KEY_KEPT_S", 3600)
    monkeypatch.setattr("remit.streams.decider.lookups.KEPT_S", 3600)
    names, read = [], Blobs.read
    async with (
        running(bank_app(bank := Bank()), settings) as client,
        client.task("ticket", agent="support", subject="ada") as run,
    ):
        await run.step("first").call("refund", order_id="A1", cents=1)
        monkeypatch.setattr(Blobs, "read", lambda *at: names.append(at[1]) or read(*at))
        await run.step("second").call("refund", order_id="A1", cents=2)
    assert bank.amounts == [1, 2]
    assert [name for name in names if name.startswith(PERSONAL)] == []


async def test_a_read_that_hangs_stalls_only_its_session_and_erasure_outlasts_every_cache(
    settings, tmp_path, monkeypatch
):
    port = remembered_ports(tmp_path, ["monitor"])["monitor"]
    settings, bank = settings.model_copy(update={"monitor_port": port}), Bank()
    is_stuck, may_go, read = threading.Event(), threading.Event(), Blobs.read
    async with (
        running(bank_app(bank), settings) as client,
        httpx.AsyncClient(trust_env=False) as http,
    ):
        key_id = Subject(client.vault.blobs, settings.namespace, "slow").enrol()

        def hanging(self, name):
            if name == key_name(key_id) and threading.current_thread().name == "blobs":
                is_stuck.set()  # only the decider reads on such a thread
                may_go.wait()
            return read(self, name)

        monkeypatch.setattr(Blobs, "read", hanging)
        slow = asyncio.create_task(refund(client, "slow", 1))
        try:
            assert await asyncio.to_thread(is_stuck.wait, 60)
            for cents in (2, 3, 4):  # between them, on both partitions
                await refund(client, f"other-{cents}", cents)
            assert "Every partition has acknowledged" in await cli(settings, "halt")
            await cli(settings, "resume")
            assert (await http.get(f"http://127.0.0.1:{port}/ready")).status_code == 200
            assert not slow.done()
        finally:
            may_go.set()
        await slow

        elsewhere, erasing = settings.vault(), asyncio.create_task(cli(settings, "erase", "slow"))
        while not erasing.done():  # so that it holds the key up to the last moment
            with suppress(RefusalError):
                await elsewhere.awrap("hers", key_id)
            await asyncio.wait([erasing], timeout=0.05)
        await erasing
        with pytest.raises(RefusalError, match="payload_erased"):
            elsewhere.key(key_id)
    assert bank.amounts == [2, 3, 4, 1]
