"""A client's or a worker's connection to a namespace: direct routes, with Kafka behind them."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from remit.policy.control.state import Control
from remit.schemas.envelopes import Record
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.keys import Key
from remit.streams.direct.sockets import checked_address
from remit.streams.link.dialler import Dialler
from remit.streams.link.router import Router
from remit.streams.settings import Settings

if TYPE_CHECKING:  # a client with only an address never imports Kafka's libraries
    from remit.streams.link.kafka_bus import KafkaBus

_WAIT_WITH_KAFKA_S, _WAIT_WITHOUT_S = 1.0, 10.0


class RoutedBus(Router):
    def __init__(self, namespace: str, kafka: "KafkaBus | None") -> None:
        super().__init__(namespace, kafka.partitions if kafka else 0, kafka)
        self._kafka = kafka
        if kafka:
            kafka.listen(self.hear)
            for partition, offset in kafka.starts.items():
                self.start_at(partition, offset)

    def read_events(self) -> Iterable[Record]:
        return self._topics("Reading the whole log").read_events()

    async def read_control(self, start: int) -> list[Record]:
        return await self._topics("Reading the rules").read_control(start)

    async def control_snapshot(self) -> Control:
        return await self._kafka.control_snapshot() if self._kafka else Control()

    async def publish_control(self, record: Record) -> int:
        return await self._topics("Changing the rules").publish_control(record)

    def _topics(self, doing: str) -> "KafkaBus":
        if self._kafka is None:
            raise RemitError(f"{doing} takes Kafka, and this client has none. Set REMIT_KAFKA.")
        return self._kafka


@asynccontextmanager
async def open_bus(
    settings: Settings, keys: list[Key], *, hears: bool = True
) -> AsyncIterator[RoutedBus]:
    """A worker `hears` no decisions, so it never reads the events topic."""
    seeds = given_addresses(settings)

    async def seeded() -> list[str]:
        return seeds

    async with AsyncExitStack() as stack:
        kafka, find = None, seeded
        if settings.kafka or not seeds:
            from remit.streams.kafka.decider_group import addresses
            from remit.streams.link.kafka_bus import KafkaBus

            kafka = await stack.enter_async_context(KafkaBus(settings, hears=hears))
            find = seeded if seeds else partial(addresses, settings)
        elif not keys:
            raise RemitError("A client with only an address needs a key. Set REMIT_KEY.")
        bus = RoutedBus(settings.namespace, kafka)
        for key in keys:
            bus.present(key)
        if settings.direct or not kafka:
            dialler = Dialler(bus, settings, find)
            wait_s = _WAIT_WITH_KAFKA_S if kafka else _WAIT_WITHOUT_S
            await stack.enter_async_context(dialler.dialling(wait_s))
            if not bus.partitions:
                raise _why_not(seeds[0], dialler.failures)
        yield bus


def given_addresses(settings: Settings) -> list[str]:
    given = (settings.address or "").replace(",", " ").split()
    return [checked_address(address, "REMIT_ADDRESS") for address in given]


def _why_not(address: str, failures: dict[str, Exception]) -> RemitError:
    if told := [each for each in failures.values() if isinstance(each, RefusalError | RemitError)]:
        return told[0]
    why = str(failures.get(address) or "") or "it did not answer"
    return RemitError(f"Cannot reach a decider at {address}: {why}. Check REMIT_ADDRESS.")
