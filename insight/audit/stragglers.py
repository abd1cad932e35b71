"""Which keys have yet to move to the root secret in force, as far as recent commands show."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from remit.kernel.partition.ports import wall_clock
from remit.policy.control.grants import BUILT_IN
from remit.policy.control.state import Control
from remit.schemas.envelopes import Record
from remit.schemas.errors import RefusalError
from remit.schemas.keys import Purpose
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.settings import Settings, Topic

RECENT = 10_000  # offsets, in each partition of the commands and events topics


def stragglers(settings: Settings, control: Control) -> list[str]:
    keyring, latest = settings.keyring(), dict[str, tuple[int, int]]()
    for record in _recent_commands(settings):
        with suppress(RefusalError):
            key_id, number = keyring.any_signer(Purpose.COMMAND, record.value, record.signature)
            latest[key_id] = max(latest.get(key_id, (0, 0)), (record.appended_ms, number))
    live = {grant.key_id for grant in control.live_grants(wall_clock())} - BUILT_IN.keys()
    return sorted(it for it in live & latest.keys() if latest[it][1] < control.secret.number)


def _recent_commands(settings: Settings) -> Iterator[Record]:
    yield from _recent(settings, "commands")
    for decision in _recent(settings, "events"):
        if decision.command:  # it came by the direct route
            signature, _, value = decision.command.partition(b"\n")
            yield decision._replace(value=value, signature=signature)


def _recent(settings: Settings, topic: Topic) -> Iterator[Record]:
    ends = log.ends(settings, topic, [*range(topics.describe(settings).partitions)])
    starts = {number: max(end - RECENT, 0) for number, end in ends.items()}
    return chain.from_iterable(log.read(settings, topic, starts, ends))
