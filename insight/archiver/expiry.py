"""Finding the sessions of one partition whose retention period has ended, and their remnants.

It changes nothing. The old part of the log goes through the kernel, as it would in a decider, so
every signature and chain is checked, and the kernel itself says what a session still needs.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from remit.insight.audit.scratch import Scratch
from remit.kernel.evolve import evolve
from remit.kernel.partition.ledger import Ledger
from remit.kernel.state.remains import remains
from remit.kernel.state.session import Row, Seen
from remit.projections import calls
from remit.projections.advance import FoldFailed, raised
from remit.projections.projection import Projection, steps_of
from remit.schemas.closing import SessionExpired
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RemitError
from remit.schemas.keys import Keyring
from remit.schemas.partitions import RESERVED
from remit.schemas.retention import KeptRow, KeptState, Remnant
from remit.storage.archive import Segment, Segments
from remit.streams import log, whole_log
from remit.streams.decider.sqlite_store import SqliteStore
from remit.streams.pardons import PardonedHashes
from remit.streams.settings import Settings

# A session with any other row has something left to hear or to do, and is kept whole.
_HARMLESS = frozenset({"Head", "Chain", "Erasure"})
_EXPIRE = "remit.ExpireSession"


class _WentOn(msgspec.Struct):
    """The session has a decision after the old part of the log."""


class _HasExpired(msgspec.Struct):
    """After the old part of the log, its decider has recorded that it expired."""


class _States(msgspec.Struct):
    rows: list[KeptState] = []


class Expired:
    def __init__(self, ledger: Ledger, store: SqliteStore, scratch: Scratch) -> None:
        self._ledger, self._store, self._scratch = ledger, store, scratch
        self.cut_overs = {0: ledger.in_force}  # each root secret, by the offset where it begins
        # Those that stay only since their decider would still record a late bounce or report.
        self.still_listening: set[str] = set()

    def secret_at(self, offset: int) -> Keyring:
        return self.cut_overs[max(start for start in self.cut_overs if start <= offset)]

    def remnant(self, name: str) -> Remnant | None:
        """None for a session that must be kept."""
        if name.startswith(RESERVED) or self._scratch.get(_WentOn, name) is not None:
            return None
        if not (session := self._ledger.session(name)).head.is_closed:
            return None
        is_confirmed = self._scratch.get(_HasExpired, name) is not None
        if (rows := self._rows_left(name, has_expired=is_confirmed)) is None:
            if self._rows_left(name, has_expired=True):
                self.still_listening.add(name)
            return None
        kept = tuple(KeptRow(row.kind, row.key, msgspec.msgpack.encode(row)) for row in rows)
        rows_of_views = (self._scratch.get(_States, name) or _States()).rows
        # A keyed view also keeps each call that may still have news, arguments and all.
        states = tuple(it for it in rows_of_views if not calls.is_call(it.body))
        return Remnant(name, session.chain.sequence, session.chain.hash, kept, states)

    def _rows_left(self, name: str, *, has_expired: bool) -> list[Row] | None:
        """None if any of them keeps the session from being deleted."""
        session = self._ledger.session(name)
        if has_expired:
            evolve(session, SessionExpired())

        def stored(_: str, kind: str, key: str) -> Row | None:
            return session.changes.get((kind, key)) or self._store.get(name, kind, key)

        addresses = (at for at in self._store.rows_in(name) if at[0] != Seen.kind)
        rows = [row for at in addresses if (row := remains(stored, name, *at))]
        return rows if all(row.kind in _HARMLESS and row.due_ms is None for row in rows) else None


@contextmanager
def examining(
    settings: Settings, events: Segments, old: Sequence[Segment], views: Sequence[Projection[Any]]
) -> Iterator[tuple[Expired, Iterator[None]]]:
    """`old` begins at offset zero. The answers hold once the steps have all been taken."""
    number, pardoned = events.partition, PardonedHashes(settings)
    settings.home.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="retention-", dir=settings.home) as folder,
        closing(SqliteStore(Path(folder, "state.db"))) as store,
        closing(Scratch()) as scratch,
    ):
        ledger = Ledger(number, settings.keyring(), store, store.position)
        expired = Expired(ledger, store, scratch)

        def steps() -> Iterator[None]:
            for segment in old:
                for record in (records := events.records(segment)):
                    before = ledger.in_force.number
                    ledger.restore(record, pardoned)
                    if ledger.in_force.number != before:
                        expired.cut_overs[record.offset] = ledger.in_force
                store.committed(ledger.position, segment.end, 0)
                store.shed()
                for view in views:
                    _fold(view, records, scratch)
                for step in steps_of(records, frozenset())[0]:
                    for it in step.events[0].remnants if step.events else ():  # deleted earlier
                        scratch.put(_States(list(it.states)), it.session)
                yield
            ends = log.ends(settings, "events", [number])
            later = whole_log.decisions(settings, {number: old[-1].end}, ends)
            for count, record in enumerate(later):
                _note_later(record, scratch)
                if count % 10_000 == 0:
                    yield

        yield expired, steps()


def _note_later(record: Record, scratch: Scratch) -> None:
    name = record.key.decode(errors="replace")
    decision = decode(record.value, Decision) if _EXPIRE.encode() in record.value else None
    if decision is None or decision.command_type != _EXPIRE:
        scratch.put(_WentOn(), name)
    elif decision.events:
        scratch.put(_HasExpired(), name)


def _fold(view: Projection[Any], records: list[Record], scratch: Scratch) -> None:
    """An app's view keeps what it made of a deleted session, such as an amount that was paid."""
    by_session: dict[str, list[Any]] = {}
    for step in steps_of(records, view.wants)[0]:
        by_session.setdefault(step.decision.session, []).append(step)
    for name, steps in by_session.items():
        if name.startswith(RESERVED):
            continue
        kept, ours = (scratch.get(_States, name) or _States()).rows, (view.name, view.version)
        others = [it for it in kept if (it.view, it.version) != ours]
        rows = {it.key: view.load(it.body) for it in kept if (it.view, it.version) == ours}
        try:
            for step in steps:
                view.fold(rows, step)
        except OSError:
            raise
        except Exception as error:
            why = error if isinstance(error, FoldFailed) else f"the fold {raised(error)}"
            where = f"the view {view.name} stops at {name}"
            raise RemitError(f"Nothing is deleted, since {where}: {why}") from None
        own = (KeptState(*ours, key, view.dump(row)) for key, row in rows.items())
        scratch.put(_States(list(chain(others, own))), name)
