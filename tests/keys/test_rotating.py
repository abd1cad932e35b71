"""What each root secret is still good for, before, during and after a rotation."""

import json
from functools import reduce

import pytest
from msgspec.structs import replace
from pydantic import SecretStr

from remit.kernel.partition.ledger import BrokenLedger
from remit.kernel.partition.pardons import pardons_in
from remit.kernel.partition.tail import placed, tail_of
from remit.policy.control import saving
from remit.policy.control.state import Control
from remit.schemas.codec import decode, events_of, unpack
from remit.schemas.control import Granted, Halted, Limit
from remit.schemas.envelopes import ControlRecord, Decision
from remit.schemas.errors import RemitError
from remit.schemas.keys import Keyring, MissingSecret
from remit.schemas.pardons import Pardoned
from remit.schemas.partitions import Sync
from remit.schemas.rotation import PartitionRotated, Rotated, WindowClosed
from remit.streams.client.rotating import rotate, vouch
from remit.streams.settings import Settings
from tests.kernel.scene import NAMESPACE, propose, tool
from tests.kernel.steps import started
from tests.keys.support import InMemory, following, signed_by

HOUR_MS = 3_600_000


@pytest.fixture
async def it():
    it = InMemory()
    it.ada = await it.governor.issue("human:ada", roles=["admin", "operator"])
    it.renewed = it.new.key(it.ada.id)
    return it


async def test_old_keys_work_until_the_window_ends_and_new_ones_from_the_rotation(it):
    async def refusals():
        return [await it.refusal(key) for key in (it.ada, it.renewed)]

    assert await refusals() == [None, "bad_signature"]
    await rotate(it.client, HOUR_MS)
    it.now_ms += HOUR_MS - 1
    assert await refusals() == [None, None]
    assert it.void(Halted("all"), it.ada) is None
    it.now_ms += 1
    assert await refusals() == ["grant_expired", None]
    assert [it.void(Halted("all"), key) for key in (it.ada, it.renewed)] == ["grant_expired", None]
    assert it.keyring.number_of(await it.governor.issue("agent:new")) == 2


async def test_the_old_root_changes_nothing_even_within_the_window(it):
    await rotate(it.client, HOUR_MS)
    assert it.void(Granted(key_id="human:eve:1", roles=("*",)), it.old.root) == "grant_expired"
    assert it.void(WindowClosed(), it.renewed) == "role_not_granted"
    assert it.void(WindowClosed(), it.new.root) is None
    assert await it.refusal(it.old.root, Sync(0), "_partition/0") == "grant_expired"


async def test_each_partition_records_its_cut_over_before_any_other_decision(it):
    await it.refusal(it.ada)
    before = [len(events) for events in it.log.events]
    await rotate(it.client, HOUR_MS)
    await vouch(it.client)
    it.log.restart()
    await vouch(it.client)
    for events, start in zip(it.log.events, before, strict=True):
        cut, *rest = [each for each in events[start:] if b"system:decider:2" in each.signature]
        assert events_of(decode(cut.value, Decision)) == [PartitionRotated(2)]
        assert events[-len(rest) :] == rest
        assert not any(PartitionRotated(2) in events_of(decode(r.value, Decision)) for r in rest)


@pytest.mark.parametrize("number", [1, 2])
async def test_after_the_cut_over_no_decision_counts_under_the_old_secret(it, number):
    await rotate(it.client, HOUR_MS)
    await vouch(it.client)
    events = it.log.events[0]
    events.append(signed_by(it.keyring.at(number), following(events[-1], events=())))
    if number == 2:
        it.log.restart()
    else:
        with pytest.raises(BrokenLedger, match="its root secret was retired"):
            it.log.restart()


async def test_an_aborted_tail_that_spans_the_cut_over_counts_whole(it):
    await rotate(it.client, 0)
    await vouch(it.client)
    tail = [placed(each, each.offset, it.keyring) for each in it.log.events[0]]
    assert {each.signature.split()[1][-1:] for each in tail} == {b"1", b"2"}
    assert tail_of(tail, 0, it.keyring) == tail


async def test_a_pardon_counts_only_under_the_secret_that_was_in_force_for_it(it):
    def pardon(reason, keyring):
        it.void(Pardoned(by="ada", reason=reason, at_ms=0, marks=(), seal_keys=()), keyring.root)

    pardon("before", it.old)
    pardon("too early", it.new)
    await rotate(it.client, HOUR_MS)
    pardon("too late", it.old)
    pardon("after", it.new)
    found = pardons_in(it.log.control_records, it.keyring)
    assert [each.reason for each in found] == ["before", "after"]


async def test_a_process_that_lacks_the_new_secret_or_has_mistyped_it_stops(it):
    await rotate(it.client, 0)
    first = it.settings.old_root_secrets.get_secret_value()
    for keyring in (it.old, Keyring("x" * 32, it.keyring.namespace, [first])):
        with pytest.raises(MissingSecret, match="has rotated to root secret 2"):
            reduce(lambda c, r, k=keyring: c.after(r, k), it.log.control_records, Control())
    assert saving.load(saving.dump(it.log.control)).secret == (2, 0)


async def test_a_mistyped_new_secret_is_refused_before_anything_is_recorded(it):
    it.client.settings = it.settings.model_copy(update={"root_secret": SecretStr("x" * 32)})
    with pytest.raises(RemitError, match="a decider does not have the new secret"):
        await rotate(it.client, HOUR_MS)
    assert it.log.control.secret.number == 1


async def test_a_copy_of_a_rotation_opens_no_window_again(it):
    await rotate(it.client, HOUR_MS)
    rotation = unpack(decode(it.log.control_records[-1].value, ControlRecord).message, Rotated)
    it.void(WindowClosed(), it.new.root)
    for copy in (rotation, replace(rotation, offset=it.log.control.offset + 2)):
        assert it.void(copy, it.new.root) == "stale_control"
    assert await it.refusal(it.ada) == "grant_expired"


def test_old_secrets_are_read_as_a_list_and_never_logged():
    odd, plain, newest = "a secret, with commas and spaces in it", "p" * 32, "n" * 32
    given = Settings(root_secret=newest, old_root_secrets=json.dumps([odd, plain]))
    assert given.keyring().at(1).root == Keyring(odd, given.namespace).root
    assert {odd, plain, newest} <= set(given.secrets())
    assert Settings(root_secret=newest, old_root_secrets=f" {plain},\n").keyring().number == 2
    for bad in (odd, newest, f"{plain},{plain}"):
        with pytest.raises(RemitError, match="REMIT_OLD_ROOT_SECRETS lists"):
            Settings(root_secret=newest, old_root_secrets=bad).keyring()
    with pytest.raises(RemitError, match=r"REMIT_PUBLIC_KEY: .*64 hex digits"):
        Settings.load(public_key="ed25519:12")


def test_a_limit_for_each_value_keeps_its_count_under_a_new_secret():
    scene = started(tool(limits=(Limit("once", 1, by="cents"),)))
    scene.given(propose(step="before", cents=5)).deliver_all()
    scene.keyring = Keyring("1" * 64, NAMESPACE, ["0" * 64])
    scene.key_of = lambda actor: scene.keyring.at(1).key(f"{actor}:1")
    scene.restart()
    scene.given(propose(step="after", cents=5)).deliver_all()
    assert scene.op("after").status == "denied" != scene.op("before").status
