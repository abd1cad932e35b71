"""Who is calling: a bearer token, checked against the root secrets and the grants in force."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from aiokafka.errors import KafkaError

from remit.console.api.briefed import BriefedGovernor, NotBriefed
from remit.console.api.errors import HttpError
from remit.console.api.key_checks import KeyChecks, WithRootSecret
from remit.console.api.limits import RateLimit
from remit.policy.control.grants import Grant
from remit.policy.control.state import Control
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.keys import Key
from remit.schemas.partitions import RESERVED, Synced
from remit.streams.client.connection import Client
from remit.streams.link.requests import Decided

_log = logging.getLogger("remit.http")

FRESH_FOR_MS = 1_000
CONFIRM_WITHIN_S = 5


@dataclass(frozen=True, slots=True)
class Caller:
    """`client` signs as the caller, and as nobody else."""

    key: Key
    grant: Grant
    client: Client
    secret_number: int  # of the root secret that its key comes from
    handles_secret: bytes = field(repr=False)

    @property
    def sees_by_owner(self) -> bool:
        """An agent whose grant names no sessions has those that it opened."""
        return self.grant.is_agent and not self.grant.terms.sessions

    @property
    def sees_all(self) -> bool:
        return self.grant.is_human and not self.grant.is_confined

    def may_see(self, session: str, owner: str) -> bool:
        """The sessions that a key may read are those that it may act in."""
        if session.startswith(RESERVED) and not self.grant.is_human:
            return False
        if self.grant.terms.sessions:
            return self.grant.names_session(session)
        return self.grant.is_human or (self.sees_by_owner and owner == self.grant.name)


class Keys:
    def __init__(self, client: Client) -> None:
        self._client, self._clock = client, client.link.clock
        governor = client.governor
        self.checks: KeyChecks = (
            governor if isinstance(governor, BriefedGovernor) else WithRootSecret(client)
        )
        self._handles_secret = self.checks.secret("http-handles")
        self._rate = RateLimit(client.settings.http_rate, self._clock)
        self._control, self._read_ms, self._wanted = Control(), 0, -1
        self._reading = asyncio.Lock()

    async def caller(self, token: str) -> Caller:
        """Check a key's token, and count one request against it."""
        try:
            key = Key.parse(token)
        except RemitError:
            how = "send the output of `remit key ACTOR` as: Authorization: Bearer TOKEN"
            raise RefusalError(Refusal.UNSIGNED, how) from None
        async with _or_unavailable():
            number = await self.checks.number_of(key)
        if number is None:
            raise RefusalError(Refusal.BAD_SIGNATURE, "the key is not from this namespace")
        if not self._control.secret.has_retired(number, self._clock()):
            self._rate.spend(key.id)  # or a retired token could use up its successor's rate
        grant = await self._grant(key.id, number)
        return Caller(key, grant, self._client.using(key), number, self._handles_secret)

    async def confirmed(self, caller: Caller) -> Caller:
        """For a request that lasts: the caller under the grant that is in force now."""
        return replace(caller, grant=await self._grant(caller.key.id, caller.secret_number))

    async def _grant(self, key_id: str, number: int) -> Grant:
        """Refused once the key is revoked or has expired, or its root secret is retired."""
        control = await self.control()
        if key_id not in control.grants or number > control.secret.number:  # it may be brand new
            control = await self.control(max_age_ms=0)
        if number > control.secret.number:
            raise RefusalError(Refusal.BAD_SIGNATURE, "its root secret is not yet in force")
        control.secret.require_unretired(number, key_id, self._clock())
        return control.grant(key_id, self._clock())

    async def control(self, max_age_ms: int = FRESH_FOR_MS) -> Control:
        oldest_ms = self._clock() - max_age_ms
        async with _or_unavailable(), self._reading:
            if self._read_ms <= oldest_ms or self._control.offset < self._wanted:
                began_ms = self._clock()
                self._control = await self._client.governor.control()
                self._read_ms = began_ms
        return self._control

    def hear(self, decided: Decided) -> None:
        """A change that deciders acknowledge, as each revocation is, need not wait a second."""
        if synced := decided.find(Synced):
            self._wanted = max(self._wanted, synced.control_offset)


@asynccontextmanager
async def _or_unavailable() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(CONFIRM_WITHIN_S):
            yield
    except (TimeoutError, KafkaError):
        detail = "Kafka or a decider does not answer, so keys cannot be checked"
        raise HttpError(503, "unavailable", detail, {"Retry-After": "5"}) from None
    except NotBriefed as error:
        _log.error("%s", error)
        detail = "deciders refuse this service's own key, so keys cannot be checked"
        raise HttpError(503, "unavailable", detail, {"Retry-After": "5"}) from None
