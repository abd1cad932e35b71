"""What an operation costs the decider as its session grows, in CPU time.

    uv run python -m benchmarks.session_length

One task, under every kind of cap, makes 10,000 writes: a proposal, a claim and a report each. It
runs the real partition over its SQLite store, with no Kafka. Early and late operations are timed
in turn, in a young session and in the old one, so that a busy machine slows both alike.
"""

import statistics
import tempfile
import time
from pathlib import Path

from remit.kernel.partition.ledger import Ledger, Position
from remit.kernel.partition.lookups import AtOnce
from remit.kernel.partition.turns import Partition
from remit.schemas.budgets import AgentSpec, Budget
from remit.schemas.intents import Report, RequestLease
from remit.schemas.keys import WORKER
from remit.schemas.tasks import StartRun
from remit.streams.decider.sqlite_store import SqliteStore
from tests.kernel.scene import AGENT, TASK, Scene, key, propose, tool, value

LENGTH, SAMPLES = 10_000, 300
CAPS = Budget(steps=10**9, money=10**12, tokens=10**9, seconds=10**6, repeats=5)


class Decider:
    def __init__(self, store: SqliteStore) -> None:
        self.scene = scene = Scene(tool(cost="cents"), agents=(AgentSpec(budget=CAPS),))
        self.ledger = Ledger(0, scene.keyring, store, Position())
        self._partition = Partition(self.ledger, 1, AtOnce(scene.vault, lambda: scene.control))
        self._lengths: dict[str, int] = {}

    def grow(self, session: str, length: int) -> None:
        self._decide(session, StartRun(TASK), AGENT)
        self._lengths[session] = 0
        for _ in range(length):
            self.operate(session)

    def operate(self, session: str) -> float:
        """Make the session's next operation, and return the CPU seconds that deciding took."""
        self._lengths[session] = number = self._lengths[session] + 1
        step = f"step {number}"
        op = key(step, session)
        return (
            self._decide(session, propose(step=step, cents=number), AGENT)
            + self._decide(session, RequestLease(op, "refund-1", f"claim {number}"), WORKER)
            + self._decide(session, Report(op, 1, "done", value("paid")), WORKER)
        )

    def _decide(self, session: str, intent, by: str) -> float:
        scene = self.scene
        record = scene.record(intent, by, session)
        began_s = time.process_time()
        batch = self._partition.turn([record], scene.control, scene.now_ms, timers=False)
        took_s = time.process_time() - began_s
        assert b"accepted" in batch.decisions[0].value, f"{intent} was refused"
        self.ledger.store.committed(self.ledger.position, 0, len(batch.decisions[0].value))
        return took_s


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        decider = Decider(SqliteStore(Path(folder, "rows.db")))
        decider.grow("old", LENGTH - 1)
        early, late = [], []
        for number in range(SAMPLES):
            decider.grow(f"young {number}", 9)
            early.append(decider.operate(f"young {number}"))
            late.append(decider.operate("old"))
    for name, times in (("the 10th operation", early), (f"from the {LENGTH:,}th on", late)):
        print(f"{name:22} {statistics.median(times) * 1e6:6.0f} µs of CPU (median of {SAMPLES})")


if __name__ == "__main__":
    main()
