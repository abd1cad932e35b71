"""Putting runs that were recorded elsewhere on the log. No operation is made, so none is sent."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import msgspec

from remit.insight.runs import Run
from remit.insight.traces import BadLine, read_runs
from remit.insight.trust import Trust
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.keys import Key
from remit.schemas.rollout import IMPORT, ImportRun, RunImported
from remit.streams.client import Client

_AT_ONCE = 100


@dataclass(slots=True)
class Imported:
    added: int = 0
    known: int = 0
    bad: list[str] = field(default_factory=list)
    """What was left out, each with its place and cause."""


async def import_runs(client: Client, by: Key, trust: Trust, files: Iterable[Path]) -> Imported:
    """What the index holds is not sent again. If two imports race, the decider keeps one."""
    report = Imported()

    async def send(run: Run) -> None:
        try:
            body = await asyncio.to_thread(client.vault.seal_bytes, msgspec.json.encode(run), None)
            decided = await client.link.ask(by, IMPORT + run.id, ImportRun(body))
        except RefusalError as refusal:
            if refusal.code != Refusal.PAYLOAD_TOO_LARGE:
                raise
            report.bad.append(f"run {run.name or run.id}: {refusal.detail}")
        else:
            is_new = decided.find(RunImported) is not None
            report.added, report.known = report.added + is_new, report.known + (not is_new)

    runs = _readable(files, report)
    while batch := await asyncio.to_thread(lambda: list(islice(runs, _AT_ONCE))):
        new = await asyncio.to_thread(trust.unknown, {run.id: run for run in batch}.values())
        report.known += len(batch) - len(new)
        await asyncio.gather(*map(send, new))
    return report


def _readable(files: Iterable[Path], report: Imported) -> Iterator[Run]:
    for found in (found for file in files for found in read_runs(file)):
        if isinstance(found, BadLine):
            report.bad.append(str(found))
        else:
            yield found
