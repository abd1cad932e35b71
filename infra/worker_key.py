"""Whether deciders accept a worker's key. With one that they don't, it would drop every order.

A worker has no root secret to check its key with. A decider's handshake tells it at once. With no
direct route, its first order does: each is signed for every live worker's key.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiokafka.errors import KafkaError

from remit.kernel.partition.ports import wall_clock
from remit.policy.control.state import Control
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.keys import WORKER, Key, Purpose
from remit.streams.kafka import decider_group
from remit.streams.link.dialler import greet
from remit.streams.link.kafka_bus import KafkaBus, fetched, follow
from remit.streams.link.routed_bus import RoutedBus, given_addresses
from remit.streams.link.rules import caught_up
from remit.streams.settings import Settings

_log = logging.getLogger("remit.worker")

_ASK_AGAIN_MS = 2_000
_NEW_KEY_MS = 10_000  # by then every decider has read the grant of a key that was just made
_FOREIGN = "is from another namespace or root secret"


class UnfitKey(RemitError):
    def __init__(self, key: Key, settings: Settings, why: str) -> None:
        super().__init__(
            f"The outbox cannot serve {settings.namespace}: its key, {key.id}, {why}. "
            f"Check REMIT_NAMESPACE, or set REMIT_KEY to the output of: remit key {WORKER}"
        )


@asynccontextmanager
async def proven(key: Key, settings: Settings, stop: asyncio.Event) -> AsyncIterator[None]:
    """With no decider to ask yet, go on, and set `stop` if the first to come refuses the key."""
    if not settings.root_secret and await _is_welcome(key, settings):
        yield
        return
    async with KafkaBus(settings, hears=False) as kafka:
        keyring = settings.keyring() if settings.root_secret else None
        control = await caught_up(Control(), RoutedBus(settings.namespace, kafka), keyring)
    if keyring:
        _check_with_the_root_secret(key, settings, control)
        yield
        return
    if key.id not in control.grants:  # a revocation could be a stranger's, so it proves nothing
        raise UnfitKey(key, settings, "was never granted there")
    _log.warning("No decider has confirmed %s yet. The outbox stops if one refuses it.", key.id)
    asking = asyncio.create_task(_until_a_decider_says(key, settings, kafka.partitions, stop))
    try:
        yield
    finally:
        asking.cancel()
    with suppress(asyncio.CancelledError):
        await asking


def _check_with_the_root_secret(key: Key, settings: Settings, control: Control) -> None:
    if not (number := settings.keyring().number_of(key)):
        raise UnfitKey(key, settings, _FOREIGN)
    try:
        control.secret.require_unretired(number, key.id, wall_clock())
        is_worker = control.grant(key.id, wall_clock()).is_worker
    except RefusalError as why:
        raise UnfitKey(key, settings, f"is refused as {why.code}") from None
    if not is_worker:
        raise UnfitKey(key, settings, "is not a worker's")


async def _is_welcome(key: Key, settings: Settings) -> bool:
    """False if no decider can be reached."""
    if not settings.direct:
        return False
    for address in given_addresses(settings) or await decider_group.addresses(settings):
        try:
            await greet(address, settings, key)
        except RefusalError as why:
            reason = _FOREIGN if why.code == Refusal.BAD_SIGNATURE else f"is refused as {why.code}"
            raise UnfitKey(key, settings, reason) from None
        except (OSError, RemitError):
            continue
        return True
    return False


async def _until_a_decider_says(
    key: Key, settings: Settings, partitions: int, stop: asyncio.Event
) -> None:
    while True:
        try:
            return await _watch(key, settings, partitions)
        except KafkaError as error:
            _log.warning("Cannot ask the deciders about %s: %s", key.id, error)
            await asyncio.sleep(_ASK_AGAIN_MS / 1000)
        except UnfitKey:
            stop.set()
            raise


async def _watch(key: Key, settings: Settings, partitions: int) -> None:
    known_by_ms = wall_clock() + _NEW_KEY_MS
    async with follow(settings, settings.topic("outbox"), partitions) as orders:
        while not await _is_welcome(key, settings):
            arrived = await orders.getmany(timeout_ms=_ASK_AGAIN_MS)
            for order in (fetched(each) for batch in arrived.values() for each in batch):
                if key.is_among(order.signature, Purpose.ORDER, settings.namespace, order.value):
                    return
                if order.appended_ms > known_by_ms:
                    raise UnfitKey(key, settings, f"is revoked, has expired or {_FOREIGN}")
