from contextlib import asynccontextmanager

import pytest

import remit
import remit.testing
from remit.apps.domains import Reading
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Payload
from remit.schemas.partitions import partition_of
from remit.schemas.tasks import StartRun
from remit.schemas.vault import key_name
from remit.storage.subjects import Subject
from tests.cluster import running
from tests.domain.wallet import POLICY, Deposited, Wallet, add_wallet, wallet_app


@asynccontextmanager
async def funded(app, cents=1000):
    async with remit.testing.runtime(app) as runtime, runtime.client.task("w", agent="a") as run:
        await run.step("fund").call("deposit", cents=cents)
        yield runtime, run


def decisions(runtime):
    records = runtime._log.events[partition_of("w", runtime._log.partitions)]
    return [decode(record.value, Decision) for record in records if record.key == b"w"]


async def balance(run, step="look"):
    return (await run.step(step).call("balance"))["value"]


async def refusal_of(call):
    with pytest.raises(remit.RefusalError) as caught:
        await call
    return caught.value


async def test_a_command_is_one_decision_that_holds_the_apps_event():
    async with funded(wallet_app()) as (runtime, _):
        _, decision = decisions(runtime)
    assert [(event.type, event.version) for event in decision.events] == [
        ("remit.Proposed", 1),
        ("remit.Authorised", 1),
        ("shop.Deposited", 1),
        ("remit.DomainAdvanced", 1),
        ("remit.Executed", 1),
    ]
    assert decode(decision.events[2].body, Payload).inline == b'{"cents":1000}'


async def test_a_decider_on_kafka_needs_no_worker_and_a_repeat_changes_nothing(settings):
    app = wallet_app()
    async with running(app, settings, roles=["decider"]) as client:
        for _ in range(2):
            async with client.task("w", agent="a") as run:
                assert await run.step("in").call(app.tools["deposit"], 700) == 1
                assert await run.step("out").call(app.tools["spend"], cents=200) == 2
        async with client.task("w", agent="a") as run:
            assert await run.step("look").call(app.tools["balance"]) == Reading(500, 2)


async def test_policy_denies_and_holds_a_command_like_any_tool():
    async with funded(wallet_app()) as (runtime, run):
        assert isinstance(await run.step("a").submit("deposit", cents=-5), remit.Denied)
        held = await run.step("b").submit("spend", cents=600)
        assert await balance(run, "before") == 1000
        await runtime.client.human("sam").approve("w", held.key, held.binding)
        assert await balance(run, "after") == 400


async def test_a_halt_holds_a_command_until_the_resume():
    async with funded(wallet_app()) as (runtime, run):
        await runtime.client.human("sam").halt(tool="spend")
        assert isinstance(await run.step("a").submit("spend", cents=1), remit.Pending)
        assert await balance(run) == 1000
        await runtime.client.human("sam").resume(tool="spend")
        assert await run.step("a").call("spend", cents=1) == 2


async def test_a_command_that_a_handler_turns_down_gives_its_limit_back():
    async with funded(wallet_app(limits=[remit.Limit("spends", 1)]), 100) as (runtime, run):
        with pytest.raises(remit.Failed, match="only 100 cents are left"):
            await run.step("a").call("spend", cents=101)
        await runtime.advance(1)
        assert await run.step("b").call("spend", cents=1) == 2
        assert (await run.step("c").submit("spend", cents=1)).rule == "limit:spends"


async def test_a_stale_expected_sequence_is_refused_and_the_step_can_be_sent_again():
    async with funded(wallet_app()) as (_, run):
        why = await refusal_of(run.step("a").call("spend", cents=1, expected_sequence=0))
        assert str(why) == "wrong_sequence: Wallet is at sequence 1; read it again"
        assert await run.step("a").call("spend", cents=1, expected_sequence=1) == 2


async def test_the_expected_sequence_is_checked_again_after_an_approval():
    async with funded(wallet_app()) as (runtime, run):
        held = await run.step("a").submit("spend", cents=600, expected_sequence=1)
        await run.step("b").call("deposit", cents=1)
        await runtime.client.human("sam").approve("w", held.key, held.binding)
        with pytest.raises(remit.Failed, match="wrong_sequence"):
            await run.step("a").call("spend", cents=600, expected_sequence=1)


async def test_a_handler_that_raises_is_refused_by_name_and_quotes_no_data():
    async with funded(wallet_app()) as (_, run):
        why = await refusal_of(run.step("a").call("spend", cents=1, on="bug for Alice"))
        assert why.code == "handler_failed"
        assert why.detail.startswith("spend raised KeyError at wallet.py:")
        assert "Alice" not in why.detail
        assert await balance(run) == 1000


async def test_a_decider_without_the_version_refuses_only_that_command():
    async with funded(wallet_app()) as (runtime, run):
        newer = wallet_app(version="2")
        await runtime.client.human("admin").apply(newer)
        assert (await refusal_of(run.step("a").call("spend", cents=1))).code == "handler_missing"
        assert await run.step("b").call("deposit", cents=1) == 2
        await runtime.restart(newer)
        assert await run.step("a").call("spend", cents=1) == 3


async def test_events_and_state_are_erased_with_the_session_and_replay_needs_neither():
    app = wallet_app()
    async with remit.testing.runtime(app) as runtime:
        client = runtime.client
        client.vault.blobs.write(key_name("k"), bytes(range(64)))
        await client.link.ask(await client.identity.key("agent", "a"), "w", StartRun("w", "k"))
        async with client.task("w", agent="a") as run:
            await run.step("in").call("deposit", cents=987654)
        message = decisions(runtime)[-1].events[2]
        assert app.events().read(message, client.vault.open) == Deposited(cents=987654)
        assert not any(b"987654" in event.body for event in decisions(runtime)[-1].events)

        Subject(client.vault.blobs, "remit", "pat").destroy("k")
        assert app.events().read(message, client.vault.open) is None
        before = {number: store.rows for number, store in runtime._log.stores.items()}
        runtime._log.domain_tools = {}
        runtime._log.restart()
        assert {number: store.rows for number, store in runtime._log.stores.items()} == before


def endless(state: Wallet):
    while True:
        yield Deposited(cents=1)


def undeclared(state: Wallet):
    return [state]


def forgetful(state: Wallet):
    pass


def leaving(state: Wallet):
    raise SystemExit


def meddling(state: Wallet):
    state.cents = 0
    return [Deposited(cents=1)]


def with_handler(handler, tmp_path):
    policy = tmp_path / "policy.cedar"
    policy.write_text(POLICY.read_text() + 'permit (principal, action == Action::"odd", resource);')
    app = remit.App("shop", policy=policy)
    add_wallet(app).command(name="odd")(handler)
    return app


@pytest.mark.parametrize(
    ("handler", "text"),
    [
        (endless, "payload_too_large: a command may emit 100 events"),
        (undeclared, "handler_failed: odd: Wallet is no event of Wallet"),
        (forgetful, "handler_failed: odd raised TypeError"),
        (leaving, "handler_failed: odd raised SystemExit"),
    ],
)
async def test_a_faulty_handler_changes_nothing_and_blocks_nothing(handler, text, tmp_path):
    async with funded(with_handler(handler, tmp_path)) as (_, run):
        assert str(await refusal_of(run.step("a").call("odd"))).startswith(text)
        assert await balance(run) == 1000


async def test_only_events_change_the_state(tmp_path):
    async with funded(with_handler(meddling, tmp_path)) as (_, run):
        await run.step("a").call("odd")
        assert await balance(run) == 1001


async def test_a_command_reads_as_many_rows_after_many_commands_as_after_one(monkeypatch):
    async with funded(wallet_app()) as (runtime, run):
        store, reads = runtime._log.stores[partition_of("w", 2)], []
        get = store.get
        monkeypatch.setattr(store, "get", lambda *address: reads.append(address) or get(*address))
        counts = set()
        for number in range(50):
            reads.clear()
            await run.step(f"s{number}").call("deposit", cents=number + 1)
            counts.add(len(reads))
    assert len(counts) == 1
    assert reads
