"""From a receiver's callback to the decider's answer. It knows nothing of any HTTP server.

This runs with the worker, which has the receiver's secret and the only key that may report.
"""

import asyncio
import json
import logging
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from remit.apps.app import App
from remit.apps.settlements import Bounce, Confirm, Endpoint, Settlement
from remit.outbox.settlements import report_of
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.keys import Key
from remit.storage.vault import Vault
from remit.streams.link.personal import answering
from remit.streams.link.requests import Link

log = logging.getLogger("remit.callbacks")

MAX_BYTES = 1024 * 1024
MAX_SETTLEMENTS = 1000  # in one callback
WAIT_S = 25  # most receivers give up on a callback after 30
_KEY = re.compile(r"[0-9a-f]{32}")

Locate = Callable[[str], Awaitable[str | None]]  # the session that has the operation with this key


class Reply(NamedTuple):
    """Only a 200 says that the callback is recorded. Any other asks for it again."""

    status: int
    text: str


def endpoints_of(app: App) -> dict[str, tuple[Endpoint, tuple[str, ...]]]:
    """By name, each endpoint and the tools whose writes it may settle."""
    found: dict[str, tuple[Endpoint, tuple[str, ...]]] = {}
    for tool in app.tools.values():
        for endpoint in tool.endpoints:
            first, tools = found.get(endpoint.name, (endpoint, ()))
            if first != endpoint:
                raise RemitError(
                    f"Two callbacks are called {endpoint.name}. Tools that share one must give it "
                    "the same function and the same signature."
                )
            found[endpoint.name] = endpoint, (*tools, tool.name)
    return found


class Callbacks:
    def __init__(self, app: App, key: Key, link: Link, vault: Vault, locate: Locate) -> None:
        self._key, self._link, self._vault, self._locate = key, link, vault, locate
        self.endpoints = endpoints_of(app)

    async def receive(self, name: str, headers: Mapping[str, str], body: bytes) -> Reply:
        if name not in self.endpoints:
            return Reply(404, "There is no such callback.")
        if len(body) > MAX_BYTES:
            return Reply(413, f"A callback may take {MAX_BYTES:,} bytes.")
        try:
            async with asyncio.timeout(WAIT_S):
                reply = await self._serve(name, {n.lower(): it for n, it in headers.items()}, body)
        except Exception as error:  # the text of any but Remit's own may quote the body
            why = error if isinstance(error, RemitError) else type(error).__name__
            log.error("A callback to %s is not recorded: %s", name, why)
            return Reply(503, "It is not recorded. Send it again.")
        if reply.status != 200:
            log.warning("A callback to %s is refused: %s", name, reply.text)
        return reply

    async def _serve(self, name: str, headers: Mapping[str, str], body: bytes) -> Reply:
        endpoint, tools = self.endpoints[name]
        if endpoint.signature(headers, body) is not True:
            return Reply(401, "Its signature is wrong, or too old.")
        try:
            message = json.loads(body)
        except (ValueError, RecursionError):
            return Reply(400, "Its body is not JSON.")
        said = await endpoint.read(message)
        settlements = [said] if isinstance(said, Confirm | Bounce) else list(said or ())
        if not all(isinstance(each, Confirm | Bounce) for each in settlements):
            raise RemitError(f"{name} must return a Confirm, a Bounce, a list of them, or None.")
        if len(settlements) > MAX_SETTLEMENTS:
            return Reply(413, f"A callback may settle {MAX_SETTLEMENTS:,} writes.")
        # One that is refused must not keep the others from being recorded.
        recording = (self._record(each, tools) for each in settlements)
        answers = await asyncio.gather(*recording, return_exceptions=True)
        if error := next((it for it in answers if isinstance(it, BaseException)), None):
            raise error
        if refusal := next(filter(None, answers), None):
            return Reply(409, str(refusal))
        return Reply(200, "Recorded." if settlements else "It settles nothing.")

    async def _record(self, settlement: Settlement, tools: tuple[str, ...]) -> str | None:
        """Why it is refused, if it is."""
        key = settlement.key
        if not (isinstance(key, str) and _KEY.fullmatch(key)):
            return "It does not name an operation by its whole key."
        if (session := await self._locate(key)) is None:
            return f"No operation has the key {key}."
        said = settlement.result if isinstance(settlement, Confirm) else settlement.reason
        about = await answering(self._link, self._vault, self._key, session, key if said else None)
        report = await report_of(settlement, "callback", tools, about)
        try:
            await self._link.ask(self._key, session, report)
        except RefusalError as why:
            if why.code not in (Refusal.NOT_ACCEPTED, Refusal.UNKNOWN_OPERATION):
                raise
            return f"{key[:8]} is not settled: {why.detail}."
        return None
