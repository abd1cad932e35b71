"""Taking evidence out of a live cluster: its latest seals, and a session's bundle."""

import time

from remit.insight.audit.bundle import make_bundle
from remit.insight.audit.sources import Cluster
from remit.schemas.errors import RemitError
from remit.schemas.partitions import partition_of
from remit.schemas.seals import Seal, stored_seals
from remit.streams import log, topics
from remit.streams.settings import Settings


def latest_seals(settings: Settings, partition: int | None = None) -> list[Seal]:
    """One for each partition that has any."""
    seals = stored_seals(settings.vault().blobs, settings.namespace, partition)
    in_order = sorted(seals, key=lambda seal: (seal.partition, seal.size, seal.at_ms))
    return list({seal.partition: seal for seal in in_order}.values())


def bundle_of(settings: Settings, session: str) -> bytes:
    """Only deciders seal, so this waits until one has sealed the session's last decision."""
    last = max((decision.index for decision in log.history(settings, session)), default=None)
    if last is None:
        raise RemitError(f"There is no session {session} in {settings.namespace}.")
    number = partition_of(session, topics.describe(settings).partitions)
    give_up_s = time.monotonic() + settings.seal_every_s + 10
    while not (seals := [seal for seal in latest_seals(settings, number) if seal.size > last]):
        if time.monotonic() > give_up_s:
            raise RemitError(
                f"No seal covers the end of {session}. Check that a decider is running, "
                "and that REMIT_BLOBS is the same here as there."
            )
        time.sleep(0.2)
    records = Cluster(settings).records("events", number)
    return make_bundle(session, records, seals[0], settings.vault())
