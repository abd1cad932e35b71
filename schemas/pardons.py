"""The way back for a ledger in which a decider has signed decisions under a wrong root secret."""

from remit.schemas.model import Change, Count, Model, Name, schema


class Mark(Model, frozen=True):
    """One such decision. `hash` is the SHA-256 of its stored bytes."""

    session: str
    sequence: Count
    hash: bytes


@schema(840, since=2)
class Pardoned(Change, frozen=True, kw_only=True):
    """These decisions count although their signatures do not hold. Only the root may sign this.

    It changes no rule in force, so every release's fold of the control topic passes over it.
    That is why it may be written before the switch. `seal_keys` are public keys that sealed by
    mistake, and whose seals were set aside.
    """

    by: Name
    reason: str
    at_ms: Count
    marks: tuple[Mark, ...]
    seal_keys: tuple[Name, ...]
