"""Proving that REMIT_BLOBS is this namespace's own store, and marking it as such.

The mark is two empty objects. `namespaces/NAME` is what every miss is checked against.
`namespaces/NAME/TOPIC_ID` is checked when a role starts: it tells apart two namespaces of one
name, such as staging's and production's.
"""

from collections.abc import Iterable
from urllib.parse import quote

from remit.kernel.partition.checkpoints import rows_of
from remit.kernel.partition.merkle import grown, leaf_hash, root_of
from remit.kernel.state.session import Head
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RemitError
from remit.schemas.model import Event
from remit.schemas.payloads import payloads_in
from remit.schemas.retention import HistoryDeleted, Remnant
from remit.schemas.rollout import RunImported
from remit.schemas.tasks import SessionOpened
from remit.schemas.vault import key_name, tombstone, write_off
from remit.storage.blobs import Blobs, mark_of
from remit.storage.personal import PERSONAL_JSON, key_id_of, tokens_in
from remit.storage.seals import stored_seals
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.settings import Settings


class WrongBlobStore(RemitError):
    def __init__(self, settings: Settings, blobs: Blobs) -> None:
        super().__init__(
            f"The blob store at {blobs.location} is away, or is not the one that the namespace "
            f"{settings.namespace} has been using. Give REMIT_BLOBS the value that its deciders "
            "have. If that store is lost for good, see: remit adopt-blobs --help"
        )


def prove(settings: Settings, *, as_decider: bool = False) -> None:
    """Only a decider marks a store: a new namespace's, or one whose seals fit the log."""
    blobs, namespace = Blobs(settings.blobs_url), settings.namespace
    # Read before the mark, which a decider writes before its first decision.
    numbers = list(range(topics.partitions_in_use(settings)))
    ends = log.ends(settings, "events", numbers)
    if blobs.read(_mark_of_topic(settings)) is not None:
        return
    is_new = not any(ends.values())
    if as_decider and (is_new or _has_seal_of_log(settings, blobs, ends)):
        mark(settings)
        return
    # Deciders of 0.1.0 write no mark, so their seals are the only proof of ownership.
    awaits_mark = not as_decider and blobs.read(mark_of(namespace)) is None
    if not (is_new or (awaits_mark and stored_seals(blobs, namespace))):
        raise WrongBlobStore(settings, blobs)


def mark(settings: Settings) -> None:
    blobs = Blobs(settings.blobs_url)
    blobs.write(mark_of(settings.namespace), b"")
    blobs.write(_mark_of_topic(settings), b"")


def missing_keys(blobs: Blobs, decisions: Iterable[Record]) -> list[str]:
    """The ids of subjects' keys that the store neither holds nor has erased or written off."""
    events = (event for it in decisions for event in events_of(decode(it.value, Decision)))
    used = {key_id: key_name(key_id) for event in events for key_id in _keys_in(event)}
    return sorted(
        key_id
        for key_id, name in used.items()
        if all(blobs.read(each) is None for each in (name, tombstone(name), write_off(name)))
    )


def write_off_keys(blobs: Blobs, key_ids: Iterable[str]) -> None:
    """What is under these keys then reads as erased, until a key is put back."""
    for key_id in key_ids:
        blobs.write(write_off(key_name(key_id)), b"")


def _keys_in(event: Event) -> set[str]:
    if isinstance(event, HistoryDeleted):
        return {key_id for remnant in event.remnants for key_id in _keys_left(remnant)}
    personal = (it.inline or b"" for it in payloads_in(event) if it.media_type == PERSONAL_JSON)
    found = {key_id_of(token) for data in personal for token in tokens_in(data)}
    return found | {key_id} if (key_id := key_opened(event)) else found


def _keys_left(remnant: Remnant) -> set[str]:
    """The states that views keep of a deleted session are still under its subjects' keys."""
    heads = (row for row in rows_of(remnant).values() if isinstance(row, Head))
    tokens = (token for state in remnant.states for token in tokens_in(state.body))
    return {head.key_id for head in heads if head.key_id} | set(map(key_id_of, tokens))


def key_opened(event: Event) -> str | None:
    if isinstance(event, RunImported):
        return event.run.key_id
    return event.key_id if isinstance(event, SessionOpened) else None


def _mark_of_topic(settings: Settings) -> str:
    return f"{mark_of(settings.namespace)}/{quote(topics.events_id(settings), safe='')}"


def _has_seal_of_log(settings: Settings, blobs: Blobs, ends: dict[int, int]) -> bool:
    """Only a decider of this log can have put such a seal there. The shortest is tried first."""
    seals = sorted(stored_seals(blobs, settings.namespace), key=lambda seal: seal.size)
    for number in dict.fromkeys(seal.partition for seal in seals if seal.partition in ends):
        roots = {(seal.size, seal.root) for seal in seals if seal.partition == number}
        sizes, peaks = {size for size, _ in roots}, b""
        batches = log.read(settings, "events", {number: 0}, ends)
        records = (record for batch in batches for record in batch)
        for size, record in zip(range(1, max(sizes) + 1), records, strict=False):
            peaks = grown(peaks, size - 1, leaf_hash(record.value))
            if size in sizes and (size, root_of(peaks).hex()) in roots:
                return True
    return False
