"""Keeping the index up with the log. Each step is safe to repeat, so a crash loses nothing."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from remit.insight.history.feeds import CONTROL, Feed
from remit.insight.history.folding import fold
from remit.insight.history.replaying import Controls, Reopened
from remit.insight.history.store import Store, veiled
from remit.insight.precedents import Index
from remit.kernel.partition.pardons import pardons_in, require_a_deciders
from remit.policy.control.state import Control
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RefusalError, explain_os_error
from remit.schemas.keys import Keyring
from remit.schemas.partitions import RESERVED
from remit.schemas.rollout import IMPORT
from remit.storage.vault import Vault

log = logging.getLogger("remit.history")

_FORMAT = 5
_SESSIONS_AT_ONCE = 200
_WHOLE, _STALE, _LACKING = 0, 1, 2  # of a session. One that lacks a blob is read again each time.


class History:
    """Any number of threads and processes may share one folder."""

    def __init__(self, folder: Path, feed: Feed, vault: Vault, keyring: Keyring | None) -> None:
        self._folder = folder / f"{feed.name}.{_FORMAT}"
        self._feed, self.vault, self._keyring = feed, vault, keyring
        self._controls, self._folding = [Control()], threading.Lock()
        self._pardoned: set[bytes] = set()
        self._lacking: list[str] = []
        advice = "Set REMIT_HOME to a folder that can be written."
        with explain_os_error(f"Cannot index in {folder}", advice):
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(self._folder / "creating"), self.store() as store, self.index():
            store.create()

    @contextmanager
    def store(self) -> Iterator[Store]:
        with closing(Store(self._folder / "history.sqlite", self.vault)) as store:
            yield store

    def index(self) -> Index:
        return Index(self._folder / "precedents.sqlite")

    def controls(self, store: Store) -> Controls:
        with self._folding:
            controls, query = self._controls, "SELECT * FROM control WHERE offset > ? ORDER BY 1"
            for offset, value, signature, at_ms in store.db.execute(query, (controls[-1].offset,)):
                record = Record(0, b"", value, signature, offset, at_ms)
                controls += [controls[-1]] * (offset + 1 - len(controls))
                controls.append(controls[-1].after(record, self._keyring))
            return controls

    def catch_up(self, within_s: float | None = None) -> bool:
        """False if it ran out of time. The next call goes on from there."""
        until_s = time.monotonic() + (float("inf") if within_s is None else within_s)
        lock = FileLock(self._folder / "writing", timeout=-1 if within_s is None else within_s)
        with suppress(Timeout), lock, self.store() as store, self.index() as index:
            for number, records in self._news(store):
                if records:
                    self._copy(store, number, records)
                    if time.monotonic() > until_s:
                        return False
            with store.db as db:
                db.execute("UPDATE sessions SET is_stale = ? WHERE is_stale", (_STALE,))
            while names := _sessions(store, _STALE, _SESSIONS_AT_ONCE):
                self._refold(store, index, names)
                if len(names) == _SESSIONS_AT_ONCE and time.monotonic() > until_s:
                    return False
            self._warn_of(_sessions(store, _LACKING))
            return True
        return False

    def _warn_of(self, lacking: list[str]) -> None:
        if lacking and lacking != self._lacking:
            log.warning(
                "The blob store lacks data that nobody erased, so the history is incomplete in "
                "%d of its sessions, such as %r. Put the data back from a backup.",
                len(lacking),
                lacking[0],
            )
        self._lacking = lacking

    def _news(self, store: Store) -> Iterator[tuple[int, list[Record]]]:
        """After a pardon the events are read again, for the decisions that were passed over."""
        rows = store.db.execute("SELECT value, signature, offset FROM control ORDER BY offset")
        pardons = pardons_in((Record(0, b"", *row) for row in rows), self._keyring)
        self._pardoned = {mark.hash for pardon in pardons for mark in pardon.marks}
        for number, records in self._feed.since(dict(store.db.execute("SELECT * FROM positions"))):
            is_pardon = number == CONTROL and self._keyring and any(pardons_in(records, None))
            if is_pardon:
                with store.db as db:
                    db.execute("DELETE FROM positions WHERE partition != ?", (CONTROL,))
                    db.execute("DELETE FROM cut_overs")
            yield number, records
            if is_pardon:
                yield from self._news(store)
                return

    def _copy(self, store: Store, number: int, records: list[Record]) -> None:
        with store.db as db:
            for record in records if number == CONTROL else self._signed(store, number, records):
                if number == CONTROL:
                    row = (record.offset, record.value, record.signature, record.appended_ms)
                    db.execute("INSERT INTO control VALUES (?, ?, ?, ?)", row)
                elif decision := _of_interest(record):
                    name = decision.session
                    place = (name, decision.sequence, record.value)
                    db.execute("INSERT OR IGNORE INTO decisions VALUES (?, ?, ?)", place)
                    db.execute("REPLACE INTO sessions VALUES (?, ?, 1)", (name, decision.now_ms))
            db.execute("REPLACE INTO positions VALUES (?, ?)", (number, records[-1].offset + 1))

    def _signed(self, store: Store, number: int, records: list[Record]) -> list[Record]:
        """Those that a decider signed, under a secret that the partition had not yet left."""
        if not self._keyring:
            return records
        query, signed = "SELECT secret FROM cut_overs WHERE partition = ?", []
        (secret,) = store.db.execute(query, (number,)).fetchone() or (1,)
        for record in records:
            with suppress(RefusalError):  # which `remit verify` reports
                secret = require_a_deciders(record, self._keyring, self._pardoned, secret)
                signed.append(record)
        store.db.execute("REPLACE INTO cut_overs VALUES (?, ?)", (number, secret))
        return signed

    def _refold(self, store: Store, index: Index, names: list[str]) -> None:
        controls, settled = self.controls(store), []
        with store.db as db:
            for name in names:
                opened = Reopened(self.vault)
                folded = fold(name, store.decisions(name), controls, opened)
                is_erased = not (folded or opened.has_missed)
                if is_erased and name.startswith(IMPORT):  # its name and labels go too
                    db.execute("DELETE FROM runs WHERE id = ?", (name.removeprefix(IMPORT),))
                    index.remove(name.removeprefix(IMPORT))
                for it in folded:
                    store.keep(it)
                    # A crowd of calls that all still wait would be one another's precedents.
                    if it.run.imported or all(s.status != "unanswered" for s in it.run.steps):
                        settled.append(veiled(it.run))
                state = _LACKING if opened.has_missed else _WHOLE
                db.execute("UPDATE sessions SET is_stale = ? WHERE name = ?", (state, name))
            index.add(settled)


def _of_interest(record: Record) -> Decision | None:
    name = record.key.decode(errors="replace")
    if name.startswith(RESERVED) and not name.startswith(IMPORT):
        return None
    try:
        decision = decode(record.value, Decision)
    except RefusalError:  # no decision at all, which `remit verify` reports
        return None
    return decision if decision.events else None


def _sessions(store: Store, state: int, most: int = -1) -> list[str]:
    # The bare `is_stale` lets SQLite use the partial index.
    query = "SELECT name FROM sessions WHERE is_stale AND is_stale = ? LIMIT ?"
    return [name for (name,) in store.db.execute(query, (state, most))]
