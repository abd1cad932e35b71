"""A reader of a long control topic goes on from a decider's snapshot, if it can trust it."""

import msgspec
import pytest
from pydantic import SecretStr

import remit
from remit.policy.control.state import Control
from remit.schemas.control import Halted
from remit.schemas.sending import signed_change
from remit.streams import control_snapshots
from remit.streams.checks.root_secret import WrongSecret, prove_root_secret
from remit.streams.decider.control_follower import ControlFollower
from tests.cluster import eventually
from tests.outage import mark_store

LONG = "why " * 10_000


def follow(settings):
    follower = ControlFollower(settings)
    try:
        return follower.refresh()
    finally:
        follower.close()


async def rules_for(key, settings):
    own = {"root_secret": None, "dev": False, "direct": False, "key": SecretStr(key.token)}
    async with remit.connect(settings.model_copy(update=own)) as client:
        return await client.governor.control()


@pytest.fixture
def folded(monkeypatch):
    """The offset of each record that anyone folds."""
    offsets, after = [], Control.after

    def noting(self, record, keyring):
        offsets.append(record.offset)
        return after(self, record, keyring)

    monkeypatch.setattr(Control, "after", noting)
    return offsets


async def test_only_a_deciders_snapshot_of_this_log_is_believed(client, settings, folded):
    blobs, name = settings.vault().blobs, control_snapshots.name_in(settings)
    key = await client.governor.issue("human:lead", roles=["operator"])
    await client.human("admin").halt(agent="clerk", reason=LONG, wait=False)
    seen, stranger = await client.governor.control(), type(key)(key.id, b"0" * 32)
    forged = signed_change(Halted("all"), seen.offset, stranger, settings.namespace, 0)
    void = await client.link.bus.publish_control(forged)
    mark_store(settings.blobs_url, settings.namespace)
    follow(settings)
    stored = await eventually(lambda: blobs.read(name))
    late = await client.governor.issue("human:late")

    folded.clear()
    for control in (await rules_for(key, settings), follow(settings)):
        assert list(control.halts) == [("agent", "clerk")]
        assert control.voids[void].code == "bad_signature"  # which no client could tell alone
        assert late.id in control.grants
    assert folded == [void + 1] * 2
    assert prove_root_secret(settings)
    with pytest.raises(WrongSecret):
        prove_root_secret(settings.model_copy(update={"root_secret": SecretStr("x" * 32)}))

    await eventually(lambda: control_snapshots.fetch(settings, late))  # it is signed for new keys
    signed = msgspec.msgpack.decode(stored)
    changed = msgspec.msgpack.encode(signed | {"snapshot": signed["snapshot"][:-1] + b"?"})
    for unfit, reader in (stored, late), (changed, key), (b"junk", key):
        blobs.write(name, unfit)
        folded.clear()
        assert ("agent", "clerk") in (await rules_for(reader, settings)).halts
        assert folded[0] == 0

    blobs.write(name, stored)
    snapshot = control_snapshots.fetch(settings, key)
    [last, _] = await client.link.bus.read_control(void)
    assert snapshot.is_of(last)
    assert not snapshot.is_of(last._replace(appended_ms=0))  # as in a namespace begun again
