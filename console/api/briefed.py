"""The service with no root secret. What it cannot work out, it asks a decider.

It asks once about each key that has a grant, and once about each new stretch of the control topic.
So a stranger's guesses at a token reach no decider, and add nothing to the log.
"""

import asyncio
import hmac
import logging
import math
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import msgspec

from remit.policy.control.http_key import HTTP
from remit.policy.control.state import Control
from remit.schemas.briefings import AskBriefing, Briefed, Briefing, briefing_key
from remit.schemas.codec import decode, unpack
from remit.schemas.control import Granted, Halted, Resumed, Revoked
from remit.schemas.envelopes import ControlRecord, Record
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.hashing import sha256
from remit.schemas.keys import Key
from remit.schemas.model import Change
from remit.schemas.partitions import PARTITION
from remit.schemas.payloads import unwrap
from remit.schemas.visits import SignedOut
from remit.streams.client.connection import Client, connect
from remit.streams.client.control_client import ControlClient
from remit.streams.link.requests import Link, Unanswered
from remit.streams.settings import Settings

_log = logging.getLogger("remit.http")

_PATIENCE_S = 1.5  # with one partition, before another is asked as well
_ASKED_AT_MOST = 3
_ASK_AGAIN_S = 10
_STRANGERS_WAIT_S = 0.25
_FORGED = RefusalError(Refusal.BAD_SIGNATURE, "the deciders found it void")


class NotBriefed(RemitError):
    """Deciders refuse the service's own key. That is no fault of its caller's."""


async def ask(link: Link, key: Key, first: int, last: int, key_id: str | None = None) -> Briefing:
    """Any partition can answer, so one that has no owner does not hold the service up."""
    question = AskBriefing(
        nonce=secrets.token_hex(16), first_offset=first, control_offset=last, key_id=key_id
    )
    asks = []
    try:
        for number in range(most := min(link.bus.partitions, _ASKED_AT_MOST)):
            asks.append(asyncio.create_task(link.ask(key, f"{PARTITION}{number}", question)))
            timeout = _PATIENCE_S if number < most - 1 else None
            done, _ = await asyncio.wait(asks, timeout=timeout, return_when="FIRST_COMPLETED")
            if done:
                break
        answer = done.pop().result().find(Briefed)
    except RefusalError as why:
        raise NotBriefed(
            f"Deciders refuse REMIT_HTTP_KEY ({why}). It is the output of: remit key {HTTP}"
        ) from None
    finally:
        for each in asks:
            each.cancel()
    for copy in answer.copies if answer else ():
        with suppress(RefusalError):  # it is for this key under another root secret
            plain = unwrap(copy, briefing_key(key, question.nonce))
            return msgspec.msgpack.decode(plain, type=Briefing)
    raise NotBriefed("An answer on the events topic is not from a decider. Run: remit verify")


class BriefedGovernor(ControlClient):
    """The rules just as deciders have them, although it can check no signature."""

    def __init__(self, link: Link, key: Key, first: Briefing) -> None:
        super().__init__(link, None)
        self.own_key, self._secrets = key, first.secrets
        self._digests: dict[str, list[bytes]] = {}
        self._learning = asyncio.Lock()
        self._read_s = self._unanswered_s = -math.inf

    def secret(self, use: str) -> bytes:
        return self._secrets[use]

    async def control(self) -> Control:
        async with self._reading:
            began_s = time.monotonic()
            control = self._control = self._control or await self._bus.control_snapshot()
            records = await self._bus.read_control(control.offset + 1)
            if (meanwhile := _if_urgent(control, records)) is None:
                control = await self._confirm(control, records)
            elif time.monotonic() < self._unanswered_s + _ASK_AGAIN_S:
                control = meanwhile
            else:
                try:
                    async with asyncio.timeout(_PATIENCE_S):
                        control = await self._confirm(control, records)
                except TimeoutError:
                    control, self._unanswered_s = meanwhile, time.monotonic()
            self._read_s = began_s
            return control

    async def _confirm(self, control: Control, records: list[Record]) -> Control:
        briefing = None
        for record in records:
            if briefing is None or briefing.through < record.offset:
                briefing = await ask(self._link, self.own_key, record.offset, records[-1].offset)
            after = control.after(record, None)
            is_void = any(first <= record.offset <= last for first, last in briefing.void_runs)
            is_fooled = is_void and record.offset not in after.voids
            control = self._control = control.voided(record, _FORGED) if is_fooled else after
        return control

    async def number_of(self, key: Key) -> int | None:
        if number := self._recognised(key):
            return number
        control = self._control or Control()
        if key.id not in control.grants or not self._is_due(key.id, control):
            # The key, or its root secret, may be new. All who wait here share one reading.
            came_s = time.monotonic()
            await asyncio.sleep(_STRANGERS_WAIT_S)
            async with self._learning:
                if self._read_s < came_s:
                    await self.control()
        async with self._learning:
            control = self._control or control
            if key.id in control.grants and self._is_due(key.id, control):
                await self._learn(key.id, control.offset)
        return self._recognised(key)

    def _is_due(self, key_id: str, control: Control) -> bool:
        return len(self._digests.get(key_id, ())) < control.secret.number

    def _recognised(self, key: Key) -> int | None:
        own, numbered = sha256(key.secret), enumerate(self._digests.get(key.id, ()), 1)
        return next((number for number, it in numbered if hmac.compare_digest(it, own)), None)

    async def admit(self, actor: str, roles: Sequence[str], expires_ms: int, account: str) -> Key:
        terms = Granted(
            key_id=f"{actor}:1", roles=tuple(roles), expires_ms=expires_ms, account=account
        )
        key_id, after = await self.grant_new(terms, self.own_key)
        return Key.parse((await self._learn(key_id, after.offset)).token or "")

    async def _learn(self, key_id: str, offset: int) -> Briefing:
        briefing = await ask(self._link, self.own_key, offset + 1, offset, key_id)
        self._digests[key_id] = briefing.digests
        return briefing


def _if_urgent(control: Control, records: list[Record]) -> Control | None:
    """The rules after changes that let nobody in, and so need not wait for a decider's word."""
    for record in records:
        control = control.after(record, None)
        if record.offset in control.voids:
            return None
        change = unpack(decode(record.value, ControlRecord).message, Change)
        ends_a_visit = isinstance(change, Granted) and change.expires_ms == 1
        if not (ends_a_visit or isinstance(change, Halted | Resumed | Revoked | SignedOut)):
            return None
    return control if records else None


@asynccontextmanager
async def connect_service(settings: Settings, stop: asyncio.Event) -> AsyncIterator[Client | None]:
    """With REMIT_HTTP_KEY it waits for a decider, and gives None if it is stopped first."""
    if not (settings.http_key or settings.root_secret):
        raise RemitError(f"The HTTP service needs REMIT_HTTP_KEY, the output of: remit key {HTTP}")
    if settings.http_key is None:
        async with connect(settings) as client:
            yield client
        return
    key = Key.parse(settings.http_key.get_secret_value())
    unwanted = dict.fromkeys(("root_secret", "old_root_secrets", "seal_secret", "agent_keys"))
    settings = settings.model_copy(update=unwanted | {"key": settings.http_key, "dev": False})
    if (first := await _first_briefing(settings, key, stop)) is None:
        yield None
        return
    public_key = settings.public_key or first.public_key
    async with connect(settings.model_copy(update={"public_key": public_key})) as client:
        client.governor = BriefedGovernor(client.link, key, first)
        yield client


async def _first_briefing(settings: Settings, key: Key, stop: asyncio.Event) -> Briefing | None:
    async with connect(settings) as client:
        stopped = asyncio.create_task(stop.wait())
        try:
            while not stop.is_set():
                asking = asyncio.create_task(ask(client.link, key, 0, -1))
                either = [stopped, asking]
                if not (await asyncio.wait(either, timeout=5, return_when="FIRST_COMPLETED"))[0]:
                    _log.warning("No decider has answered yet. The service starts once one has.")
                    await asyncio.wait(either, return_when="FIRST_COMPLETED")
                if not asking.cancel():
                    with suppress(Unanswered):
                        return asking.result()
            return None
        finally:
            stopped.cancel()
