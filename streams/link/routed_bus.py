"""A client's or a worker's connection to a namespace: direct routes, with Kafka behind them."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from remit.kernel.partition.ports import Bus
from remit.schemas.envelopes import Record
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.keys import Key
from remit.streams.direct.sockets import checked_address
from remit.streams.link.dialler import Dialler
from remit.streams.link.errands import Errands
from remit.streams.link.router import Router
from remit.streams.settings import Settings

if TYPE_CHECKING:  # a client with only an address never imports Cedar, or Kafka's libraries
    from remit.policy.control.state import Control
    from remit.streams.link.kafka_bus import KafkaBus

_WAIT_WITH_KAFKA_S, _WAIT_WITHOUT_S = 1.0, 10.0


class RoutedBus(Router):
    def __init__(self, namespace: str, kafka: "KafkaBus | None") -> None:
        super().__init__(namespace, kafka.partitions if kafka else 0, kafka)
        self._kafka = kafka
        self.errands = None if kafka else Errands(self)
        if kafka:
            kafka.listen(self.hear)
            for partition, offset in kafka.starts.items():
                self.start_at(partition, offset)

    def read_events(self) -> Iterable[Record]:
        return self._topics("Reading the whole log").read_events()

    async def read_control(self, start: int) -> list[Record]:
        return await self._topics("Reading the rules").read_control(start)

    async def control_snapshot(self) -> "Control":
        return await self._topics("Reading or changing the rules").control_snapshot()

    async def publish_control(self, record: Record) -> int:
        return await self._topics("Changing the rules").publish_control(record)

    def _topics(self, doing: str) -> "KafkaBus":
        if self._kafka is None:
            raise needs_kafka(doing)
        return self._kafka


def errands_of(bus: Bus) -> Errands | None:
    """Only a bus with no Kafka has them."""
    return bus.errands if isinstance(bus, RoutedBus) else None


def needs_kafka(doing: str) -> RemitError:
    remedy = "Set" if _has_kafka_library() else "Install remit in place of remit-client, and set"
    return RemitError(f"{doing} takes Kafka, and this client has none. {remedy} REMIT_KAFKA.")


def require_kafka(bus: Bus, doing: str) -> None:
    if errands_of(bus):
        raise needs_kafka(doing)


def _has_kafka_library() -> bool:
    return all(map(find_spec, ("aiokafka", "confluent_kafka", "cedarpy")))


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
        if not (seeds or _has_kafka_library()):
            raise RemitError("remit-client needs a decider's address. Set REMIT_ADDRESS.")
        if not seeds or (settings.kafka and _has_kafka_library()):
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
