"""A rolling upgrade under load, and what the previous release can and cannot do after it.

It is slow, so only `make rolling-upgrade` runs it.
"""

import asyncio
import io
import re
import subprocess
import tarfile

import pytest

import remit
from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.process import Child, stop_all
from remit.schemas.codec import encode
from remit.schemas.partitions import Describe
from remit.streams import log
from remit.streams.decider.transaction import Transaction
from remit.streams.settings import Settings
from tests.api.test_java import built
from tests.cli.terminal import until
from tests.cluster import ROOT, eventually
from tests.streams.support import lone_owner, session_on
from tests.upgrade.releases import APP, PREVIOUS
from tests.upgrade.sites import founded, succeeded

pytestmark = pytest.mark.timeout(600)


class Roll:
    """Two deciders and a worker, replaced one at a time while a client of each release pays."""

    def __init__(self, site):
        self.site, self.clients = site, {"old": site.old_client, "new": site.new_client}
        succeeded(site.verb(site.old, "apply", APP))
        self.deciders = {disk: self.decider(site.old, disk) for disk in "ab"}
        worker = site.start(site.old, "outbox")
        ready(worker, *self.deciders.values())
        for name, client in self.clients.items():
            client.keep_paying(site.keys["clerk"], name)
        self._let_each_pay()
        for disk, decider in self.deciders.items():
            decider.stop()
            self.deciders[disk] = ready(self.decider(site.new, disk))
            self._let_each_pay()
        succeeded(site.verb(site.new, "upgrade"))
        self._let_each_pay()  # through the old worker
        ready(site.start(site.new, "outbox"))
        worker.stop()
        self._let_each_pay()
        self.results = {name: client.stop_paying() for name, client in self.clients.items()}

    def decider(self, release, disk):
        return self.site.start(release, "decider", REMIT_HOME=str(self.site.settings.home / disk))

    def _let_each_pay(self):
        before = {client: client.paid() for client in self.clients.values()}
        until(lambda: all(client.paid() > count + 10 for client, count in before.items()))


def ready(*servers):
    for server in servers:
        server.wait_until(lambda server=server: "ready" in server.output())
    return servers[0]


@pytest.fixture(scope="module")
def roll(kafka, redis_url, tmp_path_factory):
    with founded(kafka, redis_url, tmp_path_factory.mktemp("rolling")) as site:
        yield Roll(site)


@pytest.mark.parametrize("release", ["old", "new"])
def test_a_rolling_upgrade_fails_no_call_and_pays_each_once(roll, release):
    results = roll.results[release]
    assert set(results.values()) == {"pay done"}
    paid = [effect["invoice"] for effect in roll.site.effects(tool="pay")]
    assert sorted(each for each in paid if each.startswith(release)) == sorted(results)


def test_after_the_switch_the_new_client_goes_direct_by_itself(roll):
    switches, records = roll.site.switch_offsets(), list(log.everything(roll.site.settings))
    assert any(each.command and b"agent:clerk" in each.command for each in records)
    early = [each for each in records if each.offset <= switches[each.partition]]
    assert not any(each.place for each in early), "an old decider would take these as void"


def test_the_old_releases_java_example_pays_once_and_reads_the_receipt(roll, tmp_path):
    site = roll.site
    archive = subprocess.check_output(["git", "archive", PREVIOUS, "examples/java"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(tmp_path, filter="data")
    port = remembered_ports(tmp_path, ["http"])["http"]
    registry = site.start(site.new, "http", REMIT_HTTP_PORT=str(port))
    java = built(tmp_path / "examples/java")
    ready(registry)
    env = site.new.env | {"REMIT_REGISTRY": f"http://{LOOPBACK}:{port}/registry"}
    env |= {"REMIT_KEY": site.keys["clerk"]}
    call = [*java, "example.Producer", "java", "only", "pay", '{"cents":1,"invoice_id":"J1"}']
    subscriber = Child("subscriber", [*java, "example.Subscriber"], tmp_path, env=env)
    subscriber.start()
    try:
        assert subprocess.check_output(call, env=env, text=True).startswith("remit.Proposed")
        until(lambda: 'java pay "pay done"' in subscriber.output())
        assert subprocess.check_output(call, env=env, text=True).split() == ["remit.Skipped"]
    finally:
        subscriber.kill()
    assert len(site.effects(invoice="J1")) == 1


async def test_an_old_decider_never_takes_over_a_tail(roll, tmp_path, monkeypatch):
    """It aborts the tail by fencing, but stops at the switch, and a new one rolls that forward."""
    site, settings, token = roll.site, roll.site.settings, roll.site.keys["clerk"]
    await asyncio.to_thread(stop_all, roll.deciders.values())
    monkeypatch.setattr(Transaction, "commit_at_s", lambda *_, **__: float("inf"))
    async with (
        lone_owner(settings, 0) as address,
        remit.connect(Settings(home=tmp_path, address=address, key=token)) as agent,
    ):
        (key,) = agent.link.bus.keys.values()
        answer = await agent.link.ask(key, session_on(0), Describe())
        old = roll.decider(site.old, "a")
        await eventually(lambda: not old.running)
    assert re.search(r"Partition 0 stops at events offset \d+", old.output())

    await asyncio.to_thread(ready, roll.decider(site.new, "b"))
    records = await asyncio.to_thread(list, log.everything(settings))
    (stored,) = [each for each in records if each.value == encode(answer.decision)]
    assert stored.offset > answer.offset
