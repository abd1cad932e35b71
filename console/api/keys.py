"""Who is calling: a bearer token, checked against the keyring and the grants in force."""

import asyncio
import hmac
from dataclasses import dataclass

from aiokafka.errors import KafkaError

from remit.console.api.errors import HttpError
from remit.console.api.limits import RateLimit
from remit.policy.control.grants import Grant
from remit.policy.control.state import Control
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.keys import Key
from remit.schemas.partitions import RESERVED, Synced
from remit.streams.client.connection import Client
from remit.streams.link.requests import Decided

FRESH_FOR_MS = 1_000
CONFIRM_WITHIN_S = 5


@dataclass(frozen=True, slots=True)
class Caller:
    """`client` signs as the caller, and as nobody else."""

    key: Key
    grant: Grant
    client: Client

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
        self._keyring = client.settings.keyring()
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
        require(
            hmac.compare_digest(key.secret, self._keyring.key(key.id).secret),
            Refusal.BAD_SIGNATURE,
            "the key is not from this namespace",
        )
        self._rate.spend(key.id)
        return Caller(key, await self.grant(key.id), self._client.using(key))

    async def confirmed(self, caller: Caller) -> Caller:
        """For a request that lasts: the caller under the grant that is in force now."""
        return Caller(caller.key, await self.grant(caller.key.id), caller.client)

    async def grant(self, key_id: str) -> Grant:
        """Refused once the key is revoked or has expired."""
        control = await self.control()
        if key_id not in control.grants:  # it may have been made a moment ago
            control = await self.control(max_age_ms=0)
        return control.grant(key_id, self._clock())

    async def control(self, max_age_ms: int = FRESH_FOR_MS) -> Control:
        oldest_ms = self._clock() - max_age_ms
        try:
            async with asyncio.timeout(CONFIRM_WITHIN_S), self._reading:
                if self._read_ms <= oldest_ms or self._control.offset < self._wanted:
                    began_ms = self._clock()
                    self._control = await self._client.governor.control()
                    self._read_ms = began_ms
        except (TimeoutError, KafkaError):
            detail = "Kafka does not answer, so keys cannot be checked"
            raise HttpError(503, "unavailable", detail, {"Retry-After": "5"}) from None
        return self._control

    def hear(self, decided: Decided) -> None:
        """A change that deciders acknowledge, as each revocation is, need not wait a second."""
        if synced := decided.find(Synced):
            self._wanted = max(self._wanted, synced.control_offset)
