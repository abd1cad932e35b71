"""Duplicates and losses come from the receiver alone. The log says only what is left open."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import chain

from rich.table import Table

from remit.kernel.memory import MemoryStore
from remit.kernel.partition.ledger import Ledger, Position
from remit.schemas import operations as e
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision
from remit.schemas.keys import DECIDER
from remit.schemas.settlements import Bounced
from remit.schemas.waits import Deferred
from remit.streams import log
from tests.chaos.terms import ROWS, WRITES_PER_TASK, row_of

BAD = ("duplicated", "lost", "stuck")
COLUMNS = ("writes", "requests", "in doubt", "by a human", *BAD)


@dataclass
class Result:
    rows: dict[str, Counter]
    unfinished_tasks: int
    mishaps: list[str]
    decisions: Counter  # by partition
    paths: Counter  # how many commands, decisions and callbacks went each way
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
        paths = Table("Path", box=None)
        paths.add_column("Times", justify="right")
        for name, count in self.paths.items():
            paths.add_row(name, f"{count:,}")
        return faults, paths, rows


def tally(stage, tasks, counts):
    rows = {name: Counter(requests=counts["requests"].get(name, 0)) for name in ROWS}
    for write in range(tasks * WRITES_PER_TASK):
        landed = counts["landed"].get(str(write), 0)
        rows[row_of(write)].update(writes=1, duplicated=int(landed > 1), lost=int(landed == 0))
    for write, first_s in counts["first_s"].items():
        if (early_s := stage.board.due_s(int(write)) - first_s) > 0:
            stage.mishaps.append(f"Write {write} was sent {early_s:.3f} s before it was due.")

    tool_of, keys = {}, {name: set() for name in ("in doubt", "by a human", "stuck")}
    waited = set()
    for event in checked_events(stage.settings):
        match event:
            case e.Proposed():
                tool_of[event.key] = event.tool
                keys["stuck"].add(event.key)
            case e.Executed() | Bounced():
                keys["stuck"].discard(event.key)
            case e.BecameAmbiguous():
                keys["in doubt"].add(event.key)
            case Deferred():
                waited.add(event.key)
            case e.Resolved():
                keys["by a human"].add(event.key)
    for name, found in keys.items():
        for key in found:
            rows[tool_of[key]][name] += 1
    decisions, paths = _paths(stage.settings)
    paths["callback recorded"] = counts["callbacks"]
    paths["write that waited"] = len(waited)
    return Result(rows, tasks - len(stage.board.done()), stage.mishaps, decisions, paths)


def _paths(settings):
    """Evidence that the run tested what it meant to."""
    numbers = list(range(settings.partitions))
    starts, ends = dict.fromkeys(numbers, 0), log.ends(settings, "events", numbers)
    decisions, places = Counter(), {}
    paths = Counter({"direct command": 0, "command by the topic": 0})
    for record in chain.from_iterable(log.read(settings, "events", starts, ends)):
        decisions[record.partition] += 1
        places[record.signature] = record.offset
        if (decision := decode(record.value, Decision)).actor != DECIDER:
            is_direct = decision.command_offset is None
            paths["direct command" if is_direct else "command by the topic"] += 1
    every_copy = chain.from_iterable(log.read(settings, "events", starts, ends, committed=False))
    moved = {it.signature for it in every_copy if places.get(it.signature, it.offset) != it.offset}
    paths["decision rolled forward"] = len(moved)
    return decisions, paths


def checked_events(settings):
    """Replaying each chain raises if two deciders ever both wrote to it."""
    keyring = settings.keyring()
    ledgers = [
        Ledger(number, keyring, MemoryStore(), Position()) for number in range(settings.partitions)
    ]
    for record in log.everything(settings):
        ledgers[record.partition].restore(record)
        yield from events_of(decode(record.value, Decision))
