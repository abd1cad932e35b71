"""With only a public key, a reader tells a decider's decisions from a stranger's."""

import asyncio
from functools import reduce

import pytest
from msgspec.structs import replace

import remit
from remit.infra.startup_checks import prove
from remit.kernel.partition.attestations import GROUP, Trusted, attested, is_attested
from remit.kernel.partition.ledger import BrokenLedger
from remit.projections.queries.views import Views
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.keys import Keyring
from remit.schemas.partitions import Describe
from remit.schemas.rotation import Rotated, Vouched
from remit.streams import log
from remit.streams.client.rotating import rotate, vouch
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import apply, eventually, running, serving
from tests.keys.support import InMemory, following, signed_by, with_new_secret, without_root, write

KEYRING = Keyring("s" * 32, "shop")
PUBLIC = KEYRING.signing_key.public


def batch(count, keyring=KEYRING, start=100):
    records = [Record(1, b"s", b"decision %d" % n, None, start + n) for n in range(count)]
    return list(attested(records, keyring))


def test_each_decision_of_any_batch_is_checked_alone_and_a_group_shares_one_signature():
    for count in range(1, 2 * GROUP + 2):
        records = batch(count)
        assert all(is_attested(record, "shop", PUBLIC) for record in records)
        assert len({record.attestation[2:66] for record in records}) == -(-count // GROUP)


def test_an_attestation_holds_for_no_other_bytes_place_namespace_or_key():
    record, neighbour = batch(7)[4:6]
    attestation = record.attestation
    flipped = (
        attestation[:n] + bytes([attestation[n] ^ 1]) + attestation[n + 1 :]
        for n in range(len(attestation))
    )
    others = [None, b"", attestation[:-1], attestation + b"x", neighbour.attestation, *flipped]
    changed = [record._replace(attestation=each) for each in others]
    changed += [record._replace(**it) for it in ({"value": b"x"}, {"offset": 9}, {"partition": 0})]
    assert not any(is_attested(each, "shop", PUBLIC) for each in changed)
    assert not is_attested(record, "other", PUBLIC)
    assert not is_attested(record, "shop", Keyring("t" * 32, "shop").signing_key.public)


async def test_a_reader_follows_a_rotation_and_then_hears_nothing_from_the_old_key():
    it = InMemory()
    await it.governor.issue("agent:a")
    namespace, thief = it.keyring.namespace, Keyring("t" * 32, it.keyring.namespace)

    def accepted(public_key=it.old.signing_key.public):
        trusted = reduce(Trusted.after, it.log.control_records, Trusted(namespace, (public_key,)))
        return [trusted.accepts(batch(1, each)[0]) for each in (it.old, it.new, thief)]

    assert accepted() == [True, False, False]
    await rotate(it.client, 3_600_000)
    assert accepted() == [True, True, False]
    await vouch(it.client)
    assert accepted() == accepted(it.new.signing_key.public) == [False, True, False]

    all_of_it = Vouched(ends=(999, 999), offset=it.log.control.offset + 1)
    said = all_of_it.statement(namespace)
    it.void(replace(all_of_it, signature=it.old.signing_key.sign(said)), it.old.root)
    # A true one, but published again:
    it.void(replace(all_of_it, signature=it.new.signing_key.sign(said)), it.old.root)
    offset, public_key = it.log.control.offset + 1, thief.signing_key.public
    fork = Rotated(number=2, public_key=public_key, window_ends_ms=0, offset=offset)
    by_old, by_new = (k.signing_key.sign(fork.statement(namespace)) for k in (it.old, thief))
    it.void(replace(fork, by_old=by_old, by_new=by_new), it.old.root)
    assert accepted() == [False, True, False]


def events(settings, number=0):
    ends = log.ends(settings, "events", [number])
    return [each for batch in log.read(settings, "events", {number: 0}, ends) for each in batch]


async def read_through(settings, last):
    index, session = decode(last.value, Decision).index, last.key.decode()
    async with remit.connect(settings) as client, client.subscribe(session=session) as subscription:
        async for received in subscription:
            if received.decision.index == index:
                return True
    return False


async def test_whoever_steals_a_retired_secret_misleads_no_subscriber_view_or_client(settings):
    app, new = bank_app(Bank()), with_new_secret(settings)
    old = settings.keyring()
    reader = without_root(settings, public_key=old.signing_key.public, direct=False)
    async with running(app, new, ["decider"]) as client:
        await cli(new, "secret", "rotate", "--window", "0")
        await client.link.ask(new.keyring().root, "_partition/0", Describe())
    last = (await asyncio.to_thread(events, settings))[-1]
    assert await read_through(reader, last)

    heard = {"checking": [], "trusting": []}
    trusting = reader.model_copy(update={"public_key": None})
    async with remit.connect(reader) as careful, remit.connect(trusting) as careless:
        with (
            careful.link.watch("_partition/0", heard["checking"].append),
            careless.link.watch("_partition/0", heard["trusting"].append),
        ):
            end = (await asyncio.to_thread(log.ends, settings, "events", [0]))[0]
            [forged] = attested([signed_by(old, following(last))._replace(offset=end)], old)
            write(settings, "events", forged)
            [true] = attested([following(forged)], new.keyring())
            write(settings, "events", true)
            await eventually(lambda: heard["checking"] and len(heard["trusting"]) == 2)
    assert [each.offset for each in heard["checking"]] == [true.offset]

    assert await read_through(trusting, forged)
    with pytest.raises(BrokenLedger, match=f"offset {end} of partition 0: it has no attestation"):
        await read_through(reader, forged)
    async with serving(app, reader, "projector"), Views(reader) as views:

        async def stops():
            builds = (view.active or view.next for view in await views.status())
            return [stop for build in builds if build for stop in build.stops]

        assert {(it.partition, it.offset) for it in await eventually(stops)} == {(0, end)}
    [fault] = (await cli(new, "verify", "--json", code=1))["faults"]
    assert (fault["offset"], fault["detail"]) == (end, "its root secret was retired")


async def test_decisions_from_before_attestations_are_read_once_they_are_vouched_for(
    settings, monkeypatch
):
    def finding(public_key):
        given = without_root(settings, public_key=public_key)
        return next(it for it in prove(given, ["projector"]) if it.check == "public key")

    app, public_key = bank_app(Bank()), settings.keyring().signing_key.public
    await apply(app, settings)
    assert finding(public_key).level == "skip"
    async with serving(app, settings, "decider"), remit.connect(settings) as client:
        await client.governor.sync(0, settings.keyring().root)
        assert finding(public_key).level == "ok"
        assert "has signed with REMIT_PUBLIC_KEY" in finding(PUBLIC).found

        with monkeypatch.context() as older_release:
            older_release.setattr("remit.streams.decider.transaction.attested", lambda it, _: it)
            await client.governor.sync(0, settings.keyring().root)
        await client.governor.sync(0, settings.keyring().root)
        last = (await asyncio.to_thread(events, settings))[-1]
        reader = without_root(settings, public_key=public_key)
        with pytest.raises(BrokenLedger, match="no attestation"):
            await read_through(reader, last)
        await cli(settings, "secret", "vouch")
        assert await read_through(reader, last)
