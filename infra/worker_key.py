"""Whether deciders accept a worker's key. With one that they don't, it would drop every order.

A worker has no root secret to check its key with, and may not read the events topic. So it asks:
it retracts an offer that it never made, which a decider answers with an order that is signed for
every live worker's key.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from confluent_kafka import KafkaException, TopicPartition

from remit.kernel.partition.ports import wall_clock
from remit.policy.control.state import Control
from remit.schemas.codec import decode, unpack
from remit.schemas.control import Granted, Revoked
from remit.schemas.envelopes import HEADER, ControlRecord, Record
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.keys import WORKER, Key, Purpose
from remit.schemas.model import Change
from remit.schemas.partitions import PARTITION, Offer
from remit.schemas.sending import command_for, signed
from remit.streams import log
from remit.streams.kafka import clients, topics
from remit.streams.settings import Settings

_log = logging.getLogger("remit.worker")

_QUIET_S = 2.0  # a partition that has decided nothing for this long is idle, or has no decider
_ASKING_S = 10.0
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
    if await asyncio.to_thread(prove_worker_key, key, settings):
        yield
        return
    _log.warning("No decider has confirmed %s yet. The outbox stops if one refuses it.", key.id)
    asking = asyncio.create_task(_until_a_decider_says(key, settings, stop))
    try:
        yield
    finally:
        asking.cancel()
    with suppress(asyncio.CancelledError):
        await asking


def prove_worker_key(key: Key, settings: Settings) -> bool:
    """Raise `UnfitKey` if it is unfit. False means that nothing can tell until a decider runs."""
    changes = list(log.everything(settings, "control"))
    if settings.root_secret:
        _check_with_the_root_secret(key, settings, changes)
        return True
    # Anyone may have written these, so they count against a key only if no decider vouches for it.
    said = [change for record in changes if (change := _about(key, record))]
    grants = [change for change in said if isinstance(change, Granted)]
    if not grants:
        raise UnfitKey(key, settings, "was never granted there")
    if _is_confirmed(key, settings):
        return True
    if any(isinstance(change, Revoked) for change in said):
        raise UnfitKey(key, settings, "is revoked")
    if all(each.expires_ms is not None and each.expires_ms <= wall_clock() for each in grants):
        raise UnfitKey(key, settings, "has expired")
    if any(_is_for_its_namesake(order, key, settings) for order in _last_orders(settings)):
        raise UnfitKey(key, settings, _FOREIGN)
    return False


def _check_with_the_root_secret(key: Key, settings: Settings, changes: list[Record]) -> None:
    keyring, control = settings.keyring(), Control()
    if key != keyring.key(key.id):
        raise UnfitKey(key, settings, _FOREIGN)
    for record in changes:
        control = control.after(record, keyring)
    try:
        is_worker = control.grant(key.id, wall_clock()).is_worker
    except RefusalError as why:
        raise UnfitKey(key, settings, f"is refused as {why.code}") from None
    if not is_worker:
        raise UnfitKey(key, settings, "is not a worker's")


def _about(key: Key, record: Record) -> Granted | Revoked | None:
    with suppress(RefusalError):
        change = unpack(decode(record.value, ControlRecord).message, Change)
        if isinstance(change, Granted | Revoked) and change.key_id == key.id:
            return change
    return None


def _last_orders(settings: Settings) -> list[Record]:
    ends = log.ends(settings, "outbox", list(range(topics.describe(settings).partitions)))
    starts = {number: max(end - 2, 0) for number, end in ends.items()}  # an order, and its commit
    with suppress(log.LostRecords):  # orders are kept for a day
        return [each for batch in log.read(settings, "outbox", starts, ends) for each in batch]
    return []


def _is_for_its_namesake(order: Record, key: Key, settings: Settings) -> bool:
    return f" {key.id} ".encode() in (order.signature or b"") and not _is_for(order, key, settings)


def _is_for(order: Record, key: Key, settings: Settings) -> bool:
    return key.is_among(order.signature, Purpose.ORDER, settings.namespace, order.value)


def _is_confirmed(key: Key, settings: Settings) -> bool:
    """One missing answer does not prove a refusal: the decider may still be taking over."""
    for _ in range(2):
        if (answer := _ask(key, settings)) is not False:
            return bool(answer)
    raise UnfitKey(key, settings, f"is refused by the deciders: it is revoked, or {_FOREIGN}")


def _ask(key: Key, settings: Settings) -> bool | None:
    """True on an order for this key, False if deciders answer and send none, None if unknown."""
    events, outbox = settings.topic("events"), settings.topic("outbox")
    with (
        closing(clients.consumer(settings)) as orders,
        closing(clients.consumer(settings)) as asker,
    ):
        began_at = decided = log.end_of(asker, events, 0)
        orders.assign([TopicPartition(outbox, 0, log.end_of(asker, outbox, 0))])
        _send_retraction(key, settings)
        began_s = moved_s = time.monotonic()
        is_passed_over = False
        while (now_s := time.monotonic()) < began_s + _ASKING_S:
            arrived = log.take(orders, 0.1)
            if any(_is_for(order, key, settings) for order in arrived):
                return True
            is_passed_over |= bool(arrived)
            if (end := log.end_of(asker, events, 0)) != decided:
                decided, moved_s = end, time.monotonic()
            elif now_s > moved_s + _QUIET_S:
                return None if decided == began_at else False
        return False if is_passed_over else None


def _send_retraction(key: Key, settings: Settings) -> None:
    id = secrets.token_hex(8)
    offer = Offer(tool_version="none", claims=id, count=0, until_ms=0)
    command = command_for(f"{PARTITION}0", offer, id=id, actor=key.actor, now_ms=wall_clock())
    record, producer = signed(command, key, settings.namespace, 1), clients.producer(settings)
    topic = settings.topic("commands")
    producer.produce(topic, record.value, record.key, 0, headers={HEADER: record.signature})
    producer.flush(topics.TIMEOUT_S)


async def _until_a_decider_says(key: Key, settings: Settings, stop: asyncio.Event) -> None:
    """Ask again only once the log has grown, so that requests do not pile up with no decider."""
    asked_at = None
    while True:
        try:
            end = await asyncio.to_thread(log.ends, settings, "events", [0])
            if end != asked_at and await asyncio.to_thread(_is_confirmed, key, settings):
                return
            asked_at = end
        except KafkaException as error:
            _log.warning("Cannot ask the deciders about %s: %s", key.id, error)
        except UnfitKey:
            stop.set()
            raise
        await asyncio.sleep(_QUIET_S)
