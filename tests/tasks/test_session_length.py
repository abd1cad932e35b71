import msgspec
import pytest

from benchmarks.session_length import LENGTH, Decider
from remit.kernel.memory import MemoryStore


class CountingStore(MemoryStore):
    reads = writes = written_bytes = 0

    def get(self, session, kind, key):
        self.reads += 1
        return super().get(session, kind, key)

    def write(self, session, changes):
        self.writes += len(changes)
        self.written_bytes += len(msgspec.msgpack.encode(list(changes.values())))
        super().write(session, changes)


def test_the_ten_thousandth_operation_touches_as_many_rows_as_the_tenth():
    decider = Decider(store := CountingStore())

    def cost_of_operation(number):
        decider.grow(session := f"session {number}", number - 1)
        store.reads = store.writes = store.written_bytes = 0
        decider.operate(session)
        return store.reads, store.writes, store.written_bytes

    reads, writes, size = cost_of_operation(10)
    assert min(reads, writes) > 0
    assert cost_of_operation(LENGTH) == (reads, writes, pytest.approx(size, rel=0.05))
