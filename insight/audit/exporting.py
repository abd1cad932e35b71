"""Taking evidence out of a live cluster: its latest seals, a session's bundle, a sound backup."""

import time

from remit.insight.audit.bundle import make_bundle
from remit.insight.audit.export_folder import Export
from remit.insight.audit.faults import Fault
from remit.insight.audit.sources import Cluster
from remit.insight.audit.verifying import Progress, Trust, verify
from remit.kernel.partition.pardons import pardons_in
from remit.policy.control.state import Control
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from remit.schemas.errors import Refusal, RemitError
from remit.schemas.partitions import partition_of
from remit.storage.seals import Seal, stored_seals
from remit.streams import log
from remit.streams.kafka import topics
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


def why_unrestorable(export: Export, settings: Settings, progress: Progress) -> Fault | None:
    """The check that `remit restore` makes, as far as these settings allow."""
    keyring = settings.keyring() if settings.root_secret else None
    if faults := verify(export, Trust(keyring), progress).faults:
        return faults[0]
    return None if keyring else _made_under_no_policy(export)


def _made_under_no_policy(export: Export) -> Fault | None:
    """Even with no secret at hand, a decider with a wrong one shows: it found no policy."""
    changes = list(export.records("control", 0))
    pardoned = {
        (it.session, it.sequence) for each in pardons_in(changes, None) for it in each.marks
    }
    control, no_policy, has_policy = Control(), Control().policy.version, set()
    for change in changes:
        control = control.after(change, None)
        if control.policy.version != no_policy:
            has_policy.add(change.offset)
    for number in range(export.partitions):
        for record in export.records("events", number):
            it = decode(record.value, Decision)
            is_blind = it.policy_version == no_policy and it.control_offset in has_policy
            if is_blind and (it.session, it.sequence) not in pardoned:
                why = "its decider could not read the policy, as with a wrong root secret"
                return Fault(
                    Refusal.BAD_SIGNATURE, why, number, it.index, record.offset, it.session
                )
    return None
