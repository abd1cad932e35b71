"""Whether a root secret is its namespace's own.

Nothing stores the secret, but the namespace's first key was granted under it, and that record is
on the control topic for good. Others can write to that topic too. So where it holds the root's
signatures under two secrets, the events topic settles the matter: only deciders write there.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from remit.kernel.partition.pardons import require_a_deciders
from remit.policy.control.grants import BUILT_IN
from remit.policy.control.root_secrets import rotation_in, with_secrets
from remit.schemas.codec import decode
from remit.schemas.envelopes import ControlRecord, Decision, Record
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.keys import Keyring, Purpose, read_signature
from remit.streams import log
from remit.streams.control_snapshots import resumed, root_of
from remit.streams.kafka.admin import Admin
from remit.streams.settings import Settings


class WrongSecret(RemitError):
    def __init__(self, namespace: str, *, is_rotated: bool = False) -> None:
        begun = f"The namespace {namespace} was begun with another"
        super().__init__(
            f"{begun} root secret than the first of these. REMIT_OLD_ROOT_SECRETS must list each "
            "that it has had before REMIT_ROOT_SECRET, oldest first."
            if is_rotated
            else f"{begun} REMIT_ROOT_SECRET. Check that setting, and REMIT_NAMESPACE."
        )


def prove_root_secret(settings: Settings) -> bool:
    """Raise `WrongSecret` if it is wrong. False means that the namespace has no secret yet."""
    keyring = settings.keyring()
    if _is_beyond_doubt(settings, keyring):
        return True
    control = with_secrets(log.everything(settings, "control"), keyring)
    by_root = [(each, under) for each, under in control if _names_root(each, keyring)]
    own = [each for each, under in by_root if under.has_signed(Purpose.CONTROL, each)]
    rotations = filter(None, (rotation_in(each, keyring.namespace) for each, _ in by_root))
    if keyring.at(1).signing_key.public in (it.public_key for it in rotations):
        raise WrongSecret(settings.namespace, is_rotated=True)  # the first is a later one
    wrong = WrongSecret(settings.namespace, is_rotated=keyring.number > 1)
    if own and len(own) == len(by_root):
        return True
    if by_root and not own:
        raise wrong
    # A decider with the wrong secret still refuses commands and serves timers, but it knows none
    # of the keys. So a decision for a granted key is the better witness, once there are any keys.
    witness = _earliest(settings, _is_for_a_granted_key if own else lambda _: True)
    try:
        if witness:
            require_a_deciders(witness, keyring, ())
    except RefusalError:
        raise wrong from None
    return bool(own or witness)


def casts_doubt(record: Record, keyring: Keyring) -> bool:
    """Whether a control record would be the root's own under some other secret."""
    return _names_root(record, keyring) and not keyring.has_signed(Purpose.CONTROL, record)


def _is_beyond_doubt(settings: Settings, keyring: Keyring) -> bool:
    """A decider with this secret has read the topic, and neither it nor the rest casts doubt."""
    match resumed(settings, root_of(keyring)):
        case snapshot, later if not snapshot.is_secret_doubted:
            by_root = [record for record in later if _names_root(record, keyring)]
            is_plain = not any(rotation_in(record, keyring.namespace) for record in by_root)
            return is_plain and not any(casts_doubt(record, keyring) for record in by_root)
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
