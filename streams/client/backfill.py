"""Filling the declared pasts with the calls that the log holds from before their declaration."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import islice

from remit.kernel.state.lifecycle import status_after
from remit.kernel.state.rows import FINAL, UNSENT
from remit.policy.control.state import Control
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.keys import Key
from remit.schemas.operations import Executed, Proposed, Status
from remit.schemas.past import Backfill, Backfilled
from remit.schemas.retention import HistoryDeleted
from remit.streams.client.control_client import ControlClient
from remit.streams.link.requests import Link

_AT_ONCE = 64
_PAUSES_S = (0.01, 0.1, 0.5, 1, 2, 4, 8, 16, 32)

Call = tuple[str, str]  # its session and its key


async def backfill(governor: ControlClient, link: Link, by: Key) -> dict[str, int]:
    """Return how many calls each past that was unknown has been given. It is safe to repeat."""
    control, now_ms = await governor.control(), link.clock()
    control.changed(Backfilled("", 0), control.grant(by.id, now_ms))  # refuse here, if it must
    await governor.sync(control.offset, by)  # so that every later call enters by itself
    filled = {}
    for name, kept in control.pasts.kept.items():
        if kept.is_known(within_ms := _widest(control, name), now_ms):
            continue
        since_ms = 0 if within_ms is None else max(0, now_ms - within_ms)
        tools = {spec.name for spec in control.versions.specs}
        tools = {tool for tool in tools if kept.is_of(tool, control.lineage)}
        calls = await _read(link, control, tools, since_ms)
        left = iter(calls.items())
        while some := list(islice(left, _AT_ONCE)):
            await asyncio.gather(*(_enter(link, by, name, *each) for each in some))
        if (await governor.control()).applied != control.applied:
            raise RemitError("Another release was applied meanwhile. Run the backfill again.")
        await governor.change(Backfilled(kept.prefix, since_ms), by)
        filled[name] = len(calls)
    return filled


def _widest(control: Control, name: str) -> int | None:
    specs = (past for tool in control.manifest.governed for past in tool.spec.past)
    windows = [past.within_ms or 0 for past in specs if past.name == name]
    return max(windows) if all(windows) else None


async def _read(link: Link, control: Control, tools: set[str], since_ms: int) -> dict[Call, int]:
    """A decision is committed a moment after it is made, so the log may yet lack the last."""
    for pause_s in _PAUSES_S:
        behind = set(range(link.bus.partitions))

        def decisions(behind: set[int] = behind) -> Iterator[Decision]:
            for record in link.bus.read_events():
                yield (decision := decode(record.value, Decision))
                if decision.control_offset >= control.offset:
                    behind.discard(record.partition)

        calls = await asyncio.to_thread(_calls, decisions(), tools, since_ms, link.clock())
        if not behind:
            return calls
        await asyncio.sleep(pause_s)
    raise RemitError("The events topic lacks the latest decisions. Check the deciders.")


def _calls(log: Iterable[Decision], tools: set[str], since_ms: int, now_ms: int) -> dict[Call, int]:
    """Those that have happened since then or may be in flight, each with when it happened."""
    found: dict[Call, tuple[Status, int]] = {}
    for decision in log:
        for event in events_of(decision):
            if isinstance(event, HistoryDeleted) and decision.now_ms >= since_ms:
                raise RemitError(
                    "Retention has deleted calls that this past would hold. It stays unknown until "
                    "its window has moved beyond them: give it a shorter `within`."
                )
            call = decision.session, getattr(event, "key", "")
            if isinstance(event, Proposed) and event.tool in tools:
                found[call] = "proposed", now_ms
            elif call in found:
                status, at_ms = found[call]
                at_ms = decision.now_ms if isinstance(event, Executed) else at_ms
                found[call] = status_after(status, event), at_ms
    absent = (FINAL | UNSENT) - {"executed", "approved"}
    return {
        call: at_ms
        for call, (status, at_ms) in found.items()
        if status not in absent and at_ms >= since_ms
    }


async def _enter(link: Link, by: Key, past: str, call: Call, happened_ms: int) -> None:
    session, key = call
    for pause_s in _PAUSES_S:
        try:
            await link.ask(by, session, Backfill(key, happened_ms))
        except RefusalError as why:
            if why.code != Refusal.PAST_NOT_ANSWERED:
                cause = f"{key[:8]} ({session}) cannot enter it: {why}"
                raise RemitError(f"The past {past} stays unknown, because {cause}") from None
            await asyncio.sleep(pause_s)
        else:
            return
    raise RemitError(f"The past {past} has not answered. Check the deciders, and run it again.")
