"""Handing tokens to each Kafka library, in the way that it wants them."""

import asyncio
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from remit.streams.kafka.tokens import NoToken, Tokens

C = TypeVar("C")

# A client's own thread must not wait long for a token. With none after 10 s, the constructor
# destroys the client, which is in use by then. And whoever frees a client waits for that thread.
_PATIENCE_S = 8
_fetchers = ThreadPoolExecutor(thread_name_prefix="remit-kafka-token")


class AsyncBearer(AbstractTokenProvider):  # type: ignore[misc]
    """For aiokafka, which asks each time that it connects."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    async def token(self) -> str:
        try:
            return (await asyncio.to_thread(self._tokens.current)).value
        except NoToken as error:  # aiokafka tries again after its own errors, and no others
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._tokens.extensions


def native_bearer(kind: type[C], config: dict[str, Any], tokens: Tokens) -> C:
    """A confluent-kafka client. With no token to be had, it keeps trying, as for a dead broker.

    Its constructor ends by sleeping for a whole second while another thread asks for the token.
    Remit makes clients often, so the sleep is left to a thread: once it asks, the client is whole.
    """
    client, whole = kind.__new__(kind), Future[None]()

    def on_asked(_: str) -> tuple[str, float, str, dict[str, str]]:
        value, expires_s = "none", 0.0  # if this raised, the constructor would destroy the client
        if not whole.done():
            whole.set_result(None)
        with suppress(NoToken, TimeoutError):
            value, expires_s = _fetchers.submit(tokens.current).result(_PATIENCE_S)
        # Told the truth, librdkafka would ask again only just before it must sign in again.
        left_s = max((expires_s - time.time()) / 2, 2)
        return value, time.time() + left_s, "remit", tokens.extensions

    def construct() -> None:
        try:
            kind.__init__(client, config | {"oauth_cb": on_asked})  # type: ignore[call-arg]
        except Exception as error:
            if not whole.done():
                whole.set_exception(error)

    threading.Thread(target=construct, name="remit-kafka-login").start()
    whole.result()
    return client
