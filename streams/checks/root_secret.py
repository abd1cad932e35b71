"""Whether a root secret is its namespace's own.

Nothing stores the secret, but the namespace's first key was granted under it, and that record is
on the control topic for good. Others can write to that topic too. So where it holds the root's
signatures under two secrets, the events topic settles the matter: only deciders write there.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from remit.policy.control.grants import BUILT_IN
from remit.schemas.codec import decode
from remit.schemas.envelopes import ControlRecord, Decision, Record
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.keys import Keyring, Purpose, read_signature
from remit.streams import log
from remit.streams.control_snapshots import resumed
from remit.streams.kafka.admin import Admin
from remit.streams.settings import Settings


class WrongSecret(RemitError):
    def __init__(self, namespace: str) -> None:
        super().__init__(
            f"The namespace {namespace} was begun with another REMIT_ROOT_SECRET. "
            "Check that setting, and REMIT_NAMESPACE."
        )


def prove_root_secret(settings: Settings) -> bool:
    """Raise `WrongSecret` if it is wrong. False means that the namespace has no secret yet."""
    keyring = settings.keyring()
    if _is_beyond_doubt(settings, keyring):
        return True
    by_root = [each for each in log.everything(settings, "control") if _names_root(each, keyring)]
    own = [each for each in by_root if keyring.has_signed(Purpose.CONTROL, each)]
    if own and len(own) == len(by_root):
        return True
    if by_root and not own:
        raise WrongSecret(settings.namespace)
    # A decider with the wrong secret still refuses commands and serves timers, but it knows none
    # of the keys. So a decision for a granted key is the better witness, once there are any keys.
    witness = _earliest(settings, _is_for_a_granted_key if own else lambda _: True)
    if witness and not keyring.has_signed(Purpose.DECISION, witness):
        raise WrongSecret(settings.namespace)
    return bool(own or witness)


def casts_doubt(record: Record, keyring: Keyring) -> bool:
    """Whether a control record would be the root's own under some other secret."""
    return _names_root(record, keyring) and not keyring.has_signed(Purpose.CONTROL, record)


def _is_beyond_doubt(settings: Settings, keyring: Keyring) -> bool:
    """A decider with this secret has read the topic, and neither it nor the rest casts doubt."""
    match resumed(settings, keyring.root):
        case snapshot, later if not snapshot.is_secret_doubted:
            return not any(casts_doubt(record, keyring) for record in later)
    return False


def _names_root(record: Record, keyring: Keyring) -> bool:
    try:
        key_id, _ = read_signature(record.signature)
        envelope = decode(record.value, ControlRecord)
    except RefusalError:
        return False
    return (key_id, envelope.actor) == (keyring.root.id, keyring.root.actor)


def _is_for_a_granted_key(decision: Decision) -> bool:
    return bool(decision.grant) and decision.grant not in BUILT_IN


def _earliest(settings: Settings, counts: Callable[[Decision], bool]) -> Record | None:
    events = Admin(settings).shape(settings.topic("events"))  # a restore lacks other topics yet
    ends = log.ends(settings, "events", list(range(len(events.partitions))))
    firsts = [next(_counted(settings, number, ends, counts), None) for number in ends]
    return min(filter(None, firsts), key=lambda first: first[0], default=(0, None))[1]


def _counted(
    settings: Settings, number: int, ends: dict[int, int], counts: Callable[[Decision], bool]
) -> Iterator[tuple[int, Record]]:
    for batch in log.read(settings, "events", {number: 0}, ends):
        for record in batch:
            with suppress(RefusalError):  # no decision at all, which `remit verify` reports
                if counts(decision := decode(record.value, Decision)):
                    yield decision.now_ms, record
