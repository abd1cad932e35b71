"""Putting a new root secret in force, and vouching for the log to those who read it."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from remit.policy.control.root_secrets import InForce
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.keys import Keyring
from remit.schemas.model import Change, Intent
from remit.schemas.partitions import PARTITION, Sync
from remit.schemas.rotation import ExpectSecret, Rotated, Vouched
from remit.schemas.sending import signed_change
from remit.streams.client.connection import Client
from remit.streams.link.requests import Decided

_TRIES = 20


def require_not_due(in_force: InForce, keyring: Keyring, now_ms: int) -> None:
    """For the steps after a rotation. Before it, they would seem to work and do nothing.

    While the last rotation's window is open, they may be meant for that one.
    """
    if in_force.number < keyring.number and now_ms >= in_force.window_ends_ms:
        raise RemitError(
            "Nothing was done: REMIT_ROOT_SECRET is not yet in force, and secret "
            f"{in_force.number} still is. First run: remit secret rotate --window DURATION"
        )


async def rotate(client: Client, window_ms: int) -> None:
    """Put the next of the client's secrets in force. Deciders must have been given it."""
    governor, keyring = client.governor, client.settings.keyring()
    control = await governor.control()
    require(control.has_switched, Refusal.NOT_UPGRADED, "first run: remit upgrade")
    old, new = keyring.at(control.secret.number), keyring.at(control.secret.number + 1)
    try:
        await _ask_all(client, old, ExpectSecret(new.number, new.signing_key.public))
    except RefusalError as why:
        raise RemitError(
            f"Nothing was changed: a decider does not have the new secret ({why.code}). Restart "
            "each with this REMIT_ROOT_SECRET and REMIT_OLD_ROOT_SECRETS, then run this again."
        ) from None
    ends_ms = client.link.clock() + window_ms if window_ms else 0

    def rotation(offset: int) -> Rotated:
        public_key = new.signing_key.public
        it = Rotated(
            number=new.number, public_key=public_key, window_ends_ms=ends_ms, offset=offset
        )
        said = it.statement(keyring.namespace)
        return replace(it, by_old=old.signing_key.sign(said), by_new=new.signing_key.sign(said))

    await _place(client, old, rotation)


async def vouch(client: Client) -> None:
    """A decider answers only once it has accepted all before, and has recorded any cut-over.

    Give the client a public key, or a stranger could forge the answers that come by the topic.
    """
    control = await client.governor.control()
    require(control.has_switched, Refusal.NOT_UPGRADED, "first run: remit upgrade")
    keyring = client.settings.keyring().at(control.secret.number)
    answers = await _ask_all(client, keyring, Sync(control.offset))
    await vouch_for(client, [answer.offset for answer in answers])


async def vouch_for(client: Client, ends: Sequence[int]) -> None:
    keyring = await client.governor.in_force()

    def vouched(offset: int) -> Vouched:
        it = Vouched(ends=tuple(ends), offset=offset)
        return replace(it, signature=keyring.signing_key.sign(it.statement(keyring.namespace)))

    await _place(client, keyring, vouched)


async def _ask_all(client: Client, keyring: Keyring, intent: Intent) -> list[Decided]:
    sessions = (f"{PARTITION}{number}" for number in range(client.link.bus.partitions))
    return await asyncio.gather(*(client.link.ask(keyring.root, it, intent) for it in sessions))


async def _place(client: Client, keyring: Keyring, change_at: Callable[[int], Change]) -> None:
    """Publish a change that names its own offset, again if another record lands there first."""
    governor, link = client.governor, client.link
    for _ in range(_TRIES):
        if (before := await governor.control()).secret.number != keyring.number:
            raise RemitError("Another rotation came first. See: remit secret status")
        change = change_at(offset := before.offset + 1)
        record = signed_change(change, before.offset, keyring.root, keyring.namespace, link.clock())
        if await link.bus.publish_control(record) == offset:
            if void := (await governor.control()).voids.get(offset):
                raise void
            return
    raise RefusalError(Refusal.STALE_CONTROL, "other changes kept coming first; run this again")
