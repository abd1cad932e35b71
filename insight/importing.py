"""Putting runs that were recorded elsewhere on the log. No operation is made, so none is sent."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import msgspec

from remit.insight.runs import Run
from remit.insight.traces import BadLine, read_runs
from remit.insight.trust import Trust
from remit.schemas.envelopes import Payload
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.keys import Key
from remit.schemas.rollout import IMPORT, ImportRun, RunImported
from remit.storage.subjects import Subject
from remit.streams.client.connection import Client

_AT_ONCE = 100


@dataclass(slots=True)
class Imported:
    added: int = 0
    known: int = 0
    bad: list[str] = field(default_factory=list)
    """What was left out, each with its place and cause."""

    def leave_out(self, run: Run, cause: str) -> None:
        self.bad.append(f"run {run.name or run.id}: {cause}")


async def import_runs(
    client: Client, by: Key, trust: Trust, files: Iterable[Path], subject_label: str | None = None
) -> Imported:
    """What the index holds is not sent again. If two imports race, the decider keeps one.

    With `subject_label`, each run is encrypted for the subject that it names there.
    """
    report = Imported()

    async def send(run: Run) -> None:
        try:
            body = await asyncio.to_thread(_wrapped, run, client, subject_label)
        except RemitError as error:
            report.leave_out(run, error.detail if isinstance(error, RefusalError) else str(error))
        else:
            decided = await client.link.ask(by, IMPORT + run.id, ImportRun(body))
            is_new = decided.find(RunImported) is not None
            report.added, report.known = report.added + is_new, report.known + (not is_new)

    runs = _readable(files, report)
    while batch := await asyncio.to_thread(lambda: list(islice(runs, _AT_ONCE))):
        distinct = {run.id: run for run in batch}
        held = await asyncio.to_thread(trust.imports, distinct)
        exposed = [distinct[it] for it, is_clear in held.items() if is_clear and subject_label]
        for run in exposed:
            report.leave_out(run, "it was imported before with no subject, and stays readable")
        new = [run for run in distinct.values() if run.id not in held]
        report.known += len(batch) - len(new) - len(exposed)
        await asyncio.gather(*map(send, new))
    return report


def _wrapped(run: Run, client: Client, subject_label: str | None) -> Payload:
    key_id = None
    if subject_label:
        labels = dict(run.labels)
        if not (name := labels.pop(subject_label, "").strip()):
            raise RemitError(f"it has no {subject_label}; it has {', '.join(labels) or 'no label'}")
        key_id = Subject(client.vault.blobs, client.settings.namespace, name).enrol()
        run = replace(run, labels=labels)
    return client.vault.wrap_bytes(msgspec.json.encode(run), key_id)


def _readable(files: Iterable[Path], report: Imported) -> Iterator[Run]:
    for found in (found for file in files for found in read_runs(file)):
        if isinstance(found, BadLine):
            report.bad.append(str(found))
        else:
            yield found
