"""A session's past, event by event, under the kernel's own fold."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import remit.kernel.decide  # noqa: F401  (importing it fills the table of folds)
from remit.kernel.drafting.opened import Opened
from remit.kernel.evolve import evolve, stamp_of
from remit.kernel.state.session import Session
from remit.policy.control.state import Control
from remit.schemas.codec import events_of
from remit.schemas.envelopes import Decision, Payload
from remit.schemas.errors import RefusalError
from remit.schemas.model import Event
from remit.storage.vault import Vault, is_unreadable

Controls = Sequence[Control]  # one for each control offset, and one before the first


class Moment(NamedTuple):
    event: Event
    decision: Decision
    control: Control


def moments(
    session: Session, decisions: Iterable[Decision], controls: Controls
) -> Iterator[Moment]:
    """While the caller looks at an event, `session` stands as it did just before it."""
    for decision in decisions:
        control = controls[min(decision.control_offset + 1, len(controls) - 1)]
        session.stamp = stamp_of(decision)
        for event in events_of(decision):
            yield Moment(event, decision, control)
            evolve(session, event)


class Reopened(Opened):
    """Payloads for the kernel's questions, fetched as they are asked for.

    Personal values stay as tokens unless it `reveals` them, so an index may keep what it reads.
    """

    def __init__(self, vault: Vault, *, reveals: bool = False) -> None:
        super().__init__(b"")
        self._open = vault.open_bytes if reveals else vault.with_tokens
        self.has_missed = False  # the store lacked something that nobody erased

    def has_erased(self, payload: Payload | None) -> bool:
        return False  # a call is judged again as it was made, before any erasure

    def plain(self, payload: Payload) -> bytes:
        try:
            return self._open(payload)
        except RefusalError as why:
            self.has_missed |= is_unreadable(why)
            raise
