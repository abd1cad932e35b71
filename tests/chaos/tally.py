"""Duplicates and losses come from the receiver alone. The log says only what is left open."""

from collections import Counter
from dataclasses import dataclass, field

from rich.table import Table

from remit.kernel.memory import MemoryStore
from remit.kernel.partition.ledger import Ledger, Position
from remit.schemas import operations as e
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision
from remit.streams import log
from tests.chaos.terms import ROWS, WRITES_PER_TASK, row_of

BAD = ("duplicated", "lost", "stuck")
COLUMNS = ("writes", "requests", "in doubt", "by a human", *BAD)


@dataclass
class Result:
    rows: dict[str, Counter]
    unfinished_tasks: int
    mishaps: list[str]
    faults: dict[str, int] = field(default_factory=dict)
    views_healed: bool = False
    took_s: float = 0

    @property
    def has_held(self):
        is_clean = not any(row[name] for row in self.rows.values() for name in BAD)
        return is_clean and self.views_healed and not self.unfinished_tasks and not self.mishaps

    def tables(self):
        faults, rows = Table("Fault", box=None), Table("Receiver", box=None)
        faults.add_column("Times", justify="right")
        for kind, count in sorted(self.faults.items(), key=lambda each: each[0].lower()):
            faults.add_row(kind, f"{count:,}")
        for name in COLUMNS:
            rows.add_column(name.capitalize(), justify="right")
        for name, row in self.rows.items():
            rows.add_row(name, *(f"{row[column]:,}" for column in COLUMNS))
        return faults, rows


def tally(stage, tasks, counts):
    rows = {name: Counter(requests=counts["requests"].get(name, 0)) for name in ROWS}
    for write in range(tasks * WRITES_PER_TASK):
        landed = counts["landed"].get(str(write), 0)
        rows[row_of(write)].update(writes=1, duplicated=int(landed > 1), lost=int(landed == 0))

    tool_of, keys = {}, {name: set() for name in ("in doubt", "by a human", "stuck")}
    for event in checked_events(stage.settings):
        match event:
            case e.Proposed():
                tool_of[event.key] = event.tool
                keys["stuck"].add(event.key)
            case e.Executed():
                keys["stuck"].discard(event.key)
            case e.BecameAmbiguous():
                keys["in doubt"].add(event.key)
            case e.Resolved():
                keys["by a human"].add(event.key)
    for name, found in keys.items():
        for key in found:
            rows[tool_of[key]][name] += 1
    return Result(rows, tasks - len(stage.board.done()), stage.mishaps)


def checked_events(settings):
    """Replaying each chain raises if two deciders ever both wrote to it."""
    keyring = settings.keyring()
    ledgers = [
        Ledger(number, keyring, MemoryStore(), Position()) for number in range(settings.partitions)
    ]
    for record in log.everything(settings):
        ledgers[record.partition].restore(record)
        yield from events_of(decode(record.value, Decision))
