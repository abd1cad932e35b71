import asyncio
import threading
from contextlib import asynccontextmanager

import pytest
import trustme

import remit
from remit.kernel.partition.ports import wall_clock
from remit.schemas.codec import decode
from remit.schemas.envelopes import Command, Decision
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring, Purpose
from remit.schemas.operations import AttemptGranted, Proposed
from remit.schemas.partitions import Describe
from remit.schemas.sending import command_for, signed
from remit.schemas.tasks import StartRun
from remit.streams import log
from remit.streams.decider import owner, transaction
from remit.streams.decider.kafka_log import produce
from remit.streams.decider.service import Decider
from remit.streams.direct.frames import Hello, Welcome
from remit.streams.direct.sockets import listening
from remit.streams.kafka import clients, decider_group
from remit.streams.settings import Settings
from tests.cluster import eventually, serving
from tests.streams import till
from tests.streams.support import assert_one_chain, decisions, lone_owner, pay, session_on


@asynccontextmanager
async def direct(settings, *roles):
    """Run the roles, and give a decider's address and a client that has a route to it."""
    async with (
        serving(till.app, settings, "decider"),
        serving(till.app, settings, *roles or ["outbox"]),
    ):
        (address,) = await decider_group.addresses(settings)
        async with remit.connect(settings) as client:
            await eventually(lambda: client.link.bus.has_every_route)
            yield address, client


def without_kafka(tmp_path, address, key, **more):
    return remit.connect(Settings(home=tmp_path / "none", address=address, key=key.token, **more))


async def test_an_agent_with_an_address_and_a_key_pays_and_sees_only_its_own_sessions(
    client, settings, tmp_path
):
    async with direct(settings) as (address, admin):
        own, other = [await admin.governor.issue(f"agent:{name}") for name in ("own", "other")]
        heard = []
        async with without_kafka(tmp_path, address, own) as agent:
            with agent.link.watch("mine", heard.append), agent.link.watch("theirs", heard.append):
                async with admin.using(other).task("theirs") as run:
                    await run.step("pay").call(till.pay, number=1)
                async with agent.task("mine") as run:
                    assert await run.step("pay").call(till.pay, number=2) == 2
                    waiting = asyncio.create_task(
                        run.step("more").call(till.pay, number=till.NEEDS_A_HUMAN)
                    )
                    held = await run.step("more").submit(till.pay, number=till.NEEDS_A_HUMAN)
                    await admin.human("lead").approve("mine", held.key, held.binding)
                    assert await waiting == till.NEEDS_A_HUMAN
            assert {each.decision.session for each in heard} == {"mine"}

        await admin.human("admin").revoke(own.id)
        stranger = Keyring("x" * 32, settings.namespace).key(other.id)
        for key, code in (own, "key_revoked"), (stranger, "bad_signature"):
            with pytest.raises(remit.RefusalError, match=code):
                async with without_kafka(tmp_path, address, key):
                    pass
    assert till.paid() == [1, 2, till.NEEDS_A_HUMAN]

    # No topic holds these commands, so each decision keeps its own, as it was signed.
    mine = [record for record in log.everything(settings) if record.key == b"mine"]
    signature, _, command = mine[0].command.partition(b"\n")
    assert settings.keyring().signer(Purpose.COMMAND, command, signature) == own.id
    assert decode(mine[0].value, Decision).command_digest == sha256(command)
    published = [decode(each.value, Command) for each in log.everything(settings, "commands")]
    assert not [each for each in published if each.session == "mine" and each.actor == own.actor]


async def test_an_offer_stands_through_a_pause_while_its_worker_is_connected(client, settings):
    async with direct(settings) as (_, agent):

        async def is_leased_at_once():
            number, heard = len(till.paid()), []
            with agent.link.watch("one", heard.append):
                await pay(agent, number, till.pay_traceably, session="one")
            return any(each.find(Proposed) and each.find(AttemptGranted) for each in heard)

        await eventually(is_leased_at_once)
        lapses_ms = agent.link.clock() + 2_500  # as an offer on the topic would
        await eventually(lambda: agent.link.clock() > lapses_ms)
        assert await is_leased_at_once()


@pytest.fixture
def never_commits(monkeypatch):
    monkeypatch.setattr(transaction.Transaction, "commit_at_s", lambda *_, **__: float("inf"))


def fence(settings, number=0):
    clients.producer(settings, f"{settings.namespace}.decider.{number}").init_transactions(30)


async def test_what_was_answered_and_never_committed_is_rolled_forward_once(
    client, settings, tmp_path, never_commits
):
    key, session = await client.governor.issue("agent:own"), session_on(0)
    async with lone_owner(settings, 0) as address, without_kafka(tmp_path, address, key) as agent:
        heard, answers = [], []
        with agent.link.watch(session, heard.append):
            for _ in range(2):
                answers += [await agent.link.ask(key, session, Describe()) for _ in range(3)]
                await asyncio.to_thread(fence, settings)
            answers.append(await agent.link.ask(key, session, Describe()))
    stored = [each for each in decisions(settings) if each.session == session]
    assert [each.decision for each in heard] == stored
    assert [each for each in stored if not each.duplicate_of] == [it.decision for it in answers]
    assert_one_chain(settings)


async def test_an_idle_owner_finds_out_what_another_has_decided(
    client, settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(owner, "_LOOK_EVERY_S", 0.5)
    key, session = await client.governor.issue("agent:own", sessions=["*"]), session_on(0)
    async with lone_owner(settings, 0) as address, without_kafka(tmp_path, address, key) as agent:
        heard = []
        with agent.link.watch(session, heard.append):
            first = await agent.link.ask(key, session, Describe())
            await asyncio.to_thread(decisions, settings)  # which waits for the commit
            async with (
                lone_owner(settings, 0) as next_one,
                without_kafka(tmp_path, next_one, key) as other,
            ):
                second = await other.link.ask(key, session, Describe())
            await eventually(lambda: second.decision in [each.decision for each in heard])
    assert heard[0] == first


async def test_a_caller_that_was_cut_off_is_told_what_it_missed(client, settings, tmp_path):
    key, session = await client.governor.issue("agent:own", sessions=["*"]), session_on(0)
    async with lone_owner(settings, 0) as address, without_kafka(tmp_path, address, key) as agent:
        heard, bus = [], agent.link.bus
        with agent.link.watch(session, heard.append):
            await agent.link.ask(key, session, Describe())
            keys, bus.keys = bus.keys, {}  # so that it cannot come back yet
            for connection in list(bus._connections):
                connection.cut()
            await eventually(lambda: not bus.is_direct(0))
            for _ in range(3):
                await client.link.ask(key, session, Describe())
            bus.present(*keys.values())
            await eventually(lambda: len(heard) == 4)
    assert [each.decision.sequence for each in heard] == [1, 2, 3, 4]


async def test_beyond_loopback_both_ends_insist_on_tls(client, settings, tmp_path):
    key, authority = await client.governor.issue("agent:own"), trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pem.write_to_path(cert := tmp_path / "cert.pem")

    with pytest.raises(remit.RemitError, match="needs TLS"):
        async with listening(settings.model_copy(update={"direct_host": "0.0.0.0"}), None):
            pass
    with pytest.raises(remit.RemitError, match="needs TLS"):
        async with without_kafka(tmp_path, "ws://decider.invalid:8701", key):
            pass
    async with lone_owner(settings.model_copy(update={"direct_cert_file": cert}), 0) as address:
        with pytest.raises(remit.RemitError, match="certificate"):
            async with without_kafka(tmp_path, address, key):
                pass
        async with without_kafka(tmp_path, address, key, direct_ca_file=ca) as agent:
            assert (await agent.link.ask(key, session_on(0), Describe())).decision.sequence == 1


async def test_what_does_not_hold_the_root_secret_is_not_taken_for_a_decider(tmp_path):
    async def pretend(channel):
        channel.send(Hello("remit", 1, b"challenge"))
        await channel.receive()
        channel.send(Welcome(b"hmac-sha256 agent:own:1 " + b"0" * 64, [0]))
        await channel.receive()

    key = Keyring("x" * 32, "remit").key("agent:own:1")
    async with listening(Settings(), pretend) as address:
        with pytest.raises(remit.RemitError, match="could not prove"):
            async with without_kafka(tmp_path, address, key):
                pass


@pytest.fixture
def may_read(settings, monkeypatch):
    """No owner is given the topic's commands until this is set."""
    take, may_read = log.take, threading.Event()

    def take_late(consumer, *args):
        is_commands = consumer.assignment()[0].topic == settings.topic("commands")
        return take(consumer, *args) if not is_commands or may_read.wait(0.05) else []

    monkeypatch.setattr(log, "take", take_late)
    return may_read


@pytest.mark.parametrize("in_a_transaction", [False, True])
async def test_a_dead_clients_start_on_the_topic_does_not_fence_its_successor(
    client, settings, tmp_path, may_read, in_a_transaction
):
    key, session = await client.identity.key("agent", "clerk"), session_on(0)
    start = command_for(session, StartRun("task"), id="dead", actor=key.actor, now_ms=wall_clock())
    producer = clients.producer(settings, "a-producer" if in_a_transaction else None)
    if in_a_transaction:  # whose marker then ends the topic
        producer.init_transactions()
        producer.begin_transaction()
    produce(producer, settings.topic("commands"), signed(start, key, settings.namespace, 2))
    producer.commit_transaction() if in_a_transaction else producer.flush()

    async with lone_owner(settings, 0) as address, without_kafka(tmp_path, address, key) as agent:
        await eventually(lambda: asyncio.to_thread(decisions, settings))  # it has taken over
        asyncio.get_running_loop().call_later(1, may_read.set)
        async with agent.task("task", session=session) as run:
            assert run.number == 2


async def test_a_decider_is_not_ready_until_it_has_answered_its_backlog(client, settings, may_read):
    producer = clients.producer(settings)
    producer.produce(settings.topic("commands"), b"no command", partition=1)
    producer.flush()
    decider, stop, ready = Decider(settings), threading.Event(), threading.Event()
    running = asyncio.create_task(asyncio.to_thread(decider.run, stop, ready.set))
    try:
        await eventually(lambda: sum(bool(it.term) for it in decider.owners.copy().values()) == 2)
        assert (decider.is_ready, decider.trouble) == (False, "partition 1 is being taken over")
        may_read.set()
        await eventually(ready.is_set)
    finally:
        stop.set()
        await running
