"""Mistyped secrets and keys, on real Kafka: nothing serves or writes under one."""

import asyncio

import pytest
from pydantic import SecretStr

import remit
from remit.infra import startup_checks, worker_key
from remit.infra.roles import ROLES, run_roles
from remit.infra.worker_key import UnfitKey
from remit.kernel.partition.ports import wall_clock
from remit.schemas.control import Granted, Revoked
from remit.schemas.envelopes import Record
from remit.schemas.keys import Keyring
from remit.schemas.sending import signed_change
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.link.kafka_bus import KafkaBus
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import apply, running, serving

TYPO = "a mistyped root secret, long enough to pass"
WRONG = "begun with another REMIT_ROOT_SECRET"


def mistyped(settings):
    return settings.model_copy(update={"root_secret": SecretStr(TYPO)})


def written(settings):
    return [list(log.everything(settings, topic)) for topic in ("control", "commands")]


async def refund(client, session="ticket"):
    async with client.task(session, agent="support") as run:
        await run.step("refund").call("refund", order_id="A2", cents=5)


async def start(app, settings, *roles):
    async with serving(app, settings, *roles):
        pass


async def publish_control(settings, *records):
    async with KafkaBus(settings) as bus:
        await asyncio.gather(*map(bus.publish_control, records))


def grant_under_the_typo(settings):
    """As `remit dev` of the first release wrote one, and as any writer to the topic can."""
    root = mistyped(settings).keyring().root
    grant = Granted(key_id="human:admin:1", roles=("*",))
    return signed_change(grant, -1, root, settings.namespace, wall_clock())


async def test_nothing_serves_or_writes_under_a_mistyped_root_secret(settings, tmp_path):
    app = bank_app(Bank())
    async with running(app, settings) as client:
        await refund(client)
    await publish_control(settings, grant_under_the_typo(settings))
    before, wrong = written(settings), mistyped(settings)

    for role in ROLES:
        with pytest.raises(remit.RemitError, match=WRONG):
            await start(app, wrong, role)
    with pytest.raises(remit.RemitError, match=WRONG):
        await start(app, wrong.model_copy(update={"home": tmp_path / "empty"}), "decider")
    with pytest.raises(remit.RemitError, match=WRONG):
        await apply(app, wrong)
    for verb in (["key", "agent:x"], ["key", "list"], ["halt"]):
        assert WRONG in " ".join((await cli(wrong, *verb, code=1)).split())
    assert [each.level for each in startup_checks.prove(wrong)] == ["fail"]
    assert written(settings) == before


async def test_junk_on_the_control_topic_does_not_lock_the_real_secret_out(settings):
    app, forged = bank_app(bank := Bank()), grant_under_the_typo(settings)
    await asyncio.to_thread(topics.create, settings)
    await publish_control(
        settings, Record(0, b"", b"junk", None), forged._replace(value=b"signed junk")
    )
    await cli(settings, "key", "agent:first")
    await publish_control(settings, *[forged] * 300)
    async with running(app, settings) as client:
        await refund(client)
    await start(app, settings, "decider")
    assert bank.amounts == [5]


async def test_a_decider_that_started_before_the_first_key_stops_if_its_secret_is_wrong(settings):
    app = bank_app(Bank())
    await asyncio.to_thread(topics.create, settings)
    with pytest.raises(remit.RemitError, match=WRONG):
        async with serving(app, mistyped(settings), "decider"):
            await apply(app, settings)
            await asyncio.sleep(2)  # it confirms the control topic each second
    assert not list(log.everything(settings))


def worker_with(key, settings):
    """As in production, it has its own key and no root secret."""
    given = {"root_secret": None, "dev": False, "unsafe_no_fsync": True}
    return settings.model_copy(update=given | {"key": SecretStr(key.token)})


def namesake_of(key, settings):
    return Keyring(settings.root_secret.get_secret_value(), "staging").key(key.id)


async def test_an_outbox_serves_only_with_a_key_that_deciders_accept(settings):
    app = bank_app(bank := Bank())
    async with running(app, settings, ["decider"]) as client:
        good, revoked = [await client.governor.issue("system:worker") for _ in range(2)]
        await client.human("admin").revoke(revoked.id)
        stranger, seen = mistyped(settings).keyring().root, await client.governor.control()
        lie = signed_change(Revoked(good.id), seen.offset, stranger, settings.namespace, 0)
        await publish_control(settings, lie)

        unknown = settings.keyring().key("system:worker:9")
        foreign = namesake_of(good, settings)
        with_root = settings.model_copy(update={"key": SecretStr(revoked.token)})
        unfit = [*(worker_with(key, settings) for key in (revoked, unknown, foreign)), with_root]
        starts = (start(app, each, "outbox") for each in unfit)
        ends = await asyncio.gather(*starts, return_exceptions=True)
        assert [type(end) for end in ends] == [UnfitKey] * 4

        async with serving(app, worker_with(good, settings), "outbox"):
            await refund(client)
    assert bank.amounts == [5]


async def test_an_outbox_that_starts_before_any_decider_stops_once_its_key_is_refused(settings):
    app, ready = bank_app(Bank()), asyncio.Event()
    await apply(app, settings)
    async with remit.connect(settings) as client:
        good = await client.governor.issue("system:worker")
    foreign = worker_with(namesake_of(good, settings), settings)
    outbox = asyncio.create_task(run_roles(app, foreign, ["outbox"], asyncio.Event(), ready.set))
    await ready.wait()
    async with serving(app, settings, "decider"):
        with pytest.raises(UnfitKey, match="another namespace"):
            await asyncio.wait_for(outbox, 60)


async def test_with_no_direct_route_an_order_tells_an_outbox_that_its_key_is_refused(
    settings, monkeypatch
):
    monkeypatch.setattr(worker_key, "_NEW_KEY_MS", 0)
    app, ready = bank_app(Bank()), asyncio.Event()
    async with running(app, settings.model_copy(update={"direct": False}), ["decider"]) as client:
        good = await client.governor.issue("system:worker")
        foreign = worker_with(namesake_of(good, settings), settings)
        stop = asyncio.Event()
        outbox = asyncio.create_task(run_roles(app, foreign, ["outbox"], stop, ready.set))
        await ready.wait()
        waiting = asyncio.create_task(refund(client))
        with pytest.raises(UnfitKey, match="another namespace"):
            await asyncio.wait_for(outbox, 60)
        waiting.cancel()


async def test_a_changed_seal_key_is_a_warning_unless_the_true_one_is_stated(settings):
    app = bank_app(Bank())
    async with running(app, settings, ["decider"]) as client, client.task("t", agent="support"):
        pass

    def verdict(**changed):
        return startup_checks.prove(settings.model_copy(update=changed), ["decider"])[-1].level

    typo, true = SecretStr(TYPO), settings.sealing_key().public
    assert (verdict(), verdict(seal_public_key=true)) == ("ok", "ok")
    assert verdict(seal_secret=typo) == "warn"
    assert verdict(seal_secret=typo, seal_public_key=true) == "fail"
