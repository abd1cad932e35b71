"""One contract for a partition's rows, in memory and in SQLite."""

import sqlite3
from contextlib import closing

import pytest

from remit.kernel.memory import MemoryStore
from remit.kernel.partition.ledger import Position
from remit.kernel.partition.ports import Address
from remit.kernel.state.rows import Approval, Entry, Op
from remit.kernel.state.session import Chain, Head, Seen
from remit.schemas.payloads import wrap
from remit.streams.decider import sqlite_store
from remit.streams.decider.sqlite_store import SqliteStore


class Flushing(SqliteStore):
    def write(self, session, changes):
        super().write(session, changes)
        self.shed()


@pytest.fixture(params=[MemoryStore, SqliteStore, Flushing])
def store(request, tmp_path):
    if request.param is MemoryStore:
        yield MemoryStore()
        return
    with closing(request.param(tmp_path / "0.db")) as it:
        yield it


def put(store, session, *rows):
    store.write(session, {(row.kind, row.key): row for row in rows})


def op(key, **more):
    names = dict.fromkeys(("agent", "task", "name", "tool", "tool_version", "proposer"), "x")
    return Op(key=key, safety="external", args=wrap(b"{}"), fingerprint=b"\0\xff", **names | more)


def test_a_row_is_found_only_by_its_own_session_kind_and_key(store):
    put(store, "Zoë'%", row := op("01", approvals=(Approval("role", "human:a", "human:a:1"),)))
    assert store.get("Zoë'%", "Op", "01") == row
    for address in [("zoë'%", "Op", "01"), ("Zoë'%", "Chain", "01"), ("Zoë'%", "Op", "1")]:
        assert store.get(*address) is None


def test_a_row_is_replaced_whole_and_none_removes_it_with_its_timer(store):
    put(store, "s", Chain(sequence=1, due_ms=5))
    put(store, "s", Chain(sequence=2, due_ms=6))
    assert (store.get("s", "Chain", "").sequence, store.due(5, 9)) == (2, [])
    store.write("s", {("Chain", ""): None})
    assert (store.get("s", "Chain", ""), store.due(99, 9)) == (None, [])


def test_timers_come_earliest_first_up_to_the_limit_and_stay_until_changed(store):
    put(store, "s", *(Chain(key=str(due), due_ms=due) for due in (30, 10, 40, 20)), Chain())
    assert store.due(9, 9) == []
    assert [each.key for each in store.due(30, 2)] == ["10", "20"]
    assert [each.key for each in store.due(30, 9)] == ["10", "20", "30"]


def test_a_timer_earlier_than_all_before_it_is_not_missed(store):
    put(store, "s", Chain(key="late", due_ms=50))
    assert store.due(1, 9) == []
    put(store, "t", Chain(key="early", due_ms=2))
    assert store.due(2, 9) == [Address("t", "Chain", "early")]


def test_only_work_that_was_ordered_awaits_a_worker(store):
    ordered = op("ordered", status="approved", tries=1, due_ms=5)
    put(store, "s", ordered, op("backing-off", status="approved", due_ms=5))
    assert store.awaiting_worker() == [Address("s", "Op", "ordered")]
    put(store, "s", op("ordered", status="executing", due_ms=9))
    assert store.awaiting_worker() == []


def test_a_file_keeps_only_what_was_committed_and_forgets_expired_commands(tmp_path):
    with closing(SqliteStore(tmp_path / "0.db")) as store:
        put(store, "s", Chain(sequence=1), Seen(key="old", sequence=1, forget_ms=7))
        store.committed(Position(index=1, now_ms=7), 4, 0)
        store.flush()
        put(store, "s", Chain(sequence=2))
    with closing(SqliteStore(tmp_path / "0.db")) as store:
        assert (store.log_offset, store.position) == (4, Position(index=1, now_ms=7))
        assert (store.get("s", "Chain", "").sequence, store.get("s", "Seen", "old")) == (1, None)


def test_rows_that_were_shed_come_from_the_file(tmp_path):
    with closing(SqliteStore(tmp_path / "0.db")) as store:
        put(store, "s", row := Chain(sequence=1))
        store.shed()
        assert (found := store.get("s", "Chain", "")) == row
        assert found is not row


def test_an_owner_that_was_replaced_cannot_write_into_the_new_owners_file(tmp_path):
    SqliteStore(tmp_path / "0.db").close()
    with closing(Flushing(tmp_path / "0.db")) as old, closing(Flushing(tmp_path / "0.db")) as new:
        put(new, "s", Chain(sequence=2))
        put(old, "s", Chain(sequence=1))
        assert new.get("s", "Chain", "").sequence == 2


def test_a_sessions_timers_are_its_own(store):
    put(store, "s", Chain(), op("b", due_ms=1), op("a", due_ms=2), op("c", due_ms=3))
    put(store, "t", Chain())
    assert (store.timers_in("s"), store.timers_in("t")) == ([("Op", "a"), ("Op", "b")], [])


def test_a_closed_sessions_rows_leave_the_file_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_store, "_SHRUNK_ROWS", 3)
    entries = [Entry(key=str(number), value=wrap(b"1")) for number in range(5)]
    plain = op("plain", status="executed", attempt=1, is_reported=True)
    retried = op("retried", status="executed", attempt=2, result=wrap(b"1"))
    with closing(SqliteStore(tmp_path / "0.db")) as store:
        put(store, "closed", Chain(), Head(is_closed=True), plain, retried, *entries)
        put(store, "open", Chain(), Head(), plain, *entries)
        store.flush()
        assert store.get("closed", "Op", "plain")
    with closing(SqliteStore(tmp_path / "0.db")) as store:
        for _ in range(3):
            store.flush()
        assert store.get("closed", "Op", "retried").result is None
    with closing(sqlite3.connect(tmp_path / "0.db")) as db:
        counts = db.execute("SELECT session, count(*) FROM rows GROUP BY 1").fetchall()
        assert (counts, db.execute("SELECT * FROM shrinking").fetchall()) == (
            [("closed", 3), ("open", 8)],
            [],
        )
