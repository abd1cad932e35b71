"""Append now, commit soon: an owner's open transaction, and when to end it.

A decision counts once its append is acknowledged at the expected offset. The commit only shows it
to those who read the topic. It also holds up the next append, so it waits for a lull if it can.
"""

import asyncio
import math

from remit.kernel.partition.attestations import attested
from remit.kernel.partition.ledger import Ledger
from remit.kernel.partition.tail import placed
from remit.schemas.envelopes import Record
from remit.streams.decider.ports import PartitionLog
from remit.streams.instrumentation import meter

OPEN_AT_MOST_S = 0.5
LULL_S = 0.025
LULL_IN_APPENDS = 8  # far from the broker, the steps of one write are further apart
# While a sender waits on the topic. The lull lets a quick tool's lease and receipt share a commit.
HURRIED_OPEN_AT_MOST_S, HURRIED_LULL_S = 0.025, 0.004
_MOST_BYTES = 8 << 20


class Overtaken(Exception):
    """The events partition holds something that this owner has not read."""


class Transaction:
    """It is never aborted, since a late abort could hit the next one. The next owner does that."""

    def __init__(self, log: PartitionLog, ledger: Ledger) -> None:
        self._log, self._ledger, self._now_s = log, ledger, asyncio.get_running_loop().time
        self.next_offset = log.end
        self.records: list[Record] = []  # appended, and not yet committed
        self._bytes = 0
        self._opened_s = self._appended_s = self._append_took_s = 0.0

    async def append(self, decisions: list[Record], *, counts: bool) -> list[Record]:
        """Unless it `counts` at once, a decision is void if its transaction is aborted."""
        keyring, began_s = self._ledger.keyring, self._now_s()
        records = [
            placed(record, offset, keyring) if counts else record._replace(offset=offset)
            for offset, record in enumerate(decisions, self.next_offset)
        ]
        records = list(attested(records, self._ledger.in_force))
        # A deposed broker can understate the log's end, and a stranger can write to it. Either
        # way these would not follow the last decision.
        if (landed := await self._log.append(records)) != records[-1].offset:
            raise Overtaken(f"its append should end at offset {records[-1].offset}, not {landed}")
        self._appended_s = self._now_s()
        if not self.records:
            self._opened_s = began_s
        if self.records or not self._append_took_s:  # a transaction's first append takes longer
            self._append_took_s = self._appended_s - began_s
        self.next_offset = landed + 1
        self.records += records
        self._bytes += sum(len(record.value) + len(record.command or b"") for record in records)
        return records

    def commit_at_s(self, *, is_hurried: bool) -> float:
        if not self.records:
            return math.inf
        if self._bytes > _MOST_BYTES:
            return 0
        if is_hurried:
            return min(self._opened_s + HURRIED_OPEN_AT_MOST_S, self._appended_s + HURRIED_LULL_S)
        lull_s = max(LULL_S, LULL_IN_APPENDS * self._append_took_s)
        return min(self._opened_s + OPEN_AT_MOST_S, self._appended_s + lull_s)

    async def commit(self) -> None:
        if not self.records:
            return
        began_s = self._now_s()
        await self._log.commit()
        if meter.installed:
            meter.installed.committed(self._now_s() - began_s)
        self._log.store.committed(self._ledger.position, self.next_offset, self._bytes)
        self.next_offset += 1  # the commit marker takes one
        self.records, self._bytes = [], 0
