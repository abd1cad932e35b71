"""The archiver's round: it copies each partition, then trims and deletes if it is asked to."""

import json
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from confluent_kafka import KafkaException

from remit.apps.app import App
from remit.insight.archiver.copying import copy_commands, copy_events
from remit.insight.archiver.retention import Retention
from remit.insight.archiver.trimming import trim
from remit.kernel.partition.ports import wall_clock
from remit.policy.control.state import Control
from remit.schemas.catalogue import BY_ID
from remit.schemas.errors import RemitError
from remit.storage.archive import Segments
from remit.storage.seals import Seal, stored_seals
from remit.streams import log
from remit.streams.checks import blob_store
from remit.streams.instrumentation import vitals
from remit.streams.kafka import topics
from remit.streams.settings import DAY_MS, Settings

_log = logging.getLogger("remit.archiver")

_STEP_AT_MOST_S = 300
_PASSING = (RemitError, KafkaException, OSError)


@dataclass(frozen=True, slots=True)
class Trouble:
    """Why a partition was left as it was. It holds up no other."""

    partition: int | None
    why: str


class Archiver:
    def __init__(self, settings: Settings, app: App | None = None) -> None:
        self._settings, self._key = settings, settings.sealing_key().public
        blob_store.prove(settings)
        self.partitions = list(range(topics.describe(settings).partitions))
        self._archive = log.Archive(settings)
        deletes = settings.retention_days is not None
        self._retention = Retention(settings, app, self.partitions) if deletes else None
        self._has_switched = self._has_schemas = False

    def round(
        self, *, at_once: bool = False, is_stopping: Callable[[], bool] = lambda: False
    ) -> list[Trouble]:
        """Unless `at_once`, a segment that is not full waits for a day, or until it is to go."""
        troubles: list[Trouble] = []
        for _ in self._steps(at_once, troubles):
            if is_stopping():
                break
        return troubles

    def _steps(self, at_once: bool, troubles: list[Trouble]) -> Iterator[object]:
        for number in self.partitions:
            with _noting(troubles, number):
                yield from self._tend(number, at_once)
        if retention := self._retention:
            untroubled = set(self.partitions) - {each.partition for each in troubles}
            with _noting(troubles, None):
                if at_once or retention.is_due():
                    for number in sorted(untroubled):
                        with _noting(troubles, number):
                            yield from retention.apply(number)
                    retention.finish(is_whole=not troubles)

    def _tend(self, number: int, at_once: bool) -> Iterator[object]:
        """It yields between steps, where the caller may stop."""
        settings, now_ms = self._settings, wall_clock()
        events, commands = self._archive.of("events", number), self._archive.of("commands", number)
        trim_days = settings.trim_after_days
        wait_days = 0 if at_once else min(1, 1 if trim_days is None else trim_days)
        due_ms = 2**62 if at_once else now_ms - int(wait_days * DAY_MS)
        yield None
        for segment in chain(
            copy_events(settings, events, self._seals(events), due_ms),
            copy_commands(settings, commands, events),
        ):
            self._publish_schemas()
            yield segment
        events.sweep()
        commands.sweep()
        if trim_days is not None:
            self._require_leave_to_delete()
            trim(settings, events, commands, now_ms - int(trim_days * DAY_MS))

    def _seals(self, events: Segments) -> list[Seal]:
        """A decider with a new key seals its whole partition afresh, so one key is enough."""
        namespace, number, last = self._settings.namespace, events.partition, events.last()
        # Each hour adds a file. Those from a day before the archive's end cover nothing new.
        since_ms = min(last.newest_ms, wall_clock()) - DAY_MS if last else 0
        found = stored_seals(events.files, namespace, number, since_ms=since_ms)
        own = (namespace, number, self._key)
        seals = [it for it in found if (it.namespace, it.partition, it.key) == own and it.is_signed]
        archived = last.decisions if last else 0
        newest = max(found, key=lambda it: it.at_ms, default=None)
        if newest and newest.size > max([archived, *(it.size for it in seals)]):
            raise RemitError(
                f"No seal of partition {number}'s latest decisions is under this archiver's key, "
                f"{self._key}. Give it the deciders' REMIT_ROOT_SECRET, REMIT_OLD_ROOT_SECRETS "
                "and REMIT_SEAL_SECRET."
            )
        return seals

    def _publish_schemas(self) -> None:
        """So that the files can be read with no Remit at hand."""
        if not self._has_schemas:
            files, folder = self._archive.files, f"{self._archive.folder}schemas/"
            there = set(files.files_in(folder))
            for number, schema in BY_ID.items():
                if (name := f"{number}.avsc") not in there:
                    files.create_file(folder + name, json.dumps(schema.avro).encode())
            self._has_schemas = True

    def _require_leave_to_delete(self) -> None:
        settings = self._settings
        if settings.blobs_url.startswith("memory:") or not (settings.blobs or settings.dev):
            raise RemitError(
                "Nothing is deleted until REMIT_BLOBS names a store that lasts, "
                "and that every role can reach."
            )
        if not self._has_switched:
            control, keyring = Control(), settings.keyring()
            for record in log.everything(settings, "control"):
                control = control.after(record, keyring)
            self._has_switched = control.has_switched
        if not self._has_switched:
            raise RemitError(
                "Nothing is deleted while release 0.1.0 may still run, since it cannot read the "
                "archive. Once every role is new, run: remit upgrade"
            )


@contextmanager
def _noting(troubles: list[Trouble], partition: int | None) -> Iterator[None]:
    try:
        yield None
    except _PASSING as why:
        troubles.append(Trouble(partition, str(why)))


def run_archiver(
    app: App, settings: Settings, stop: threading.Event, ready: Callable[[], None]
) -> None:
    archiver = Archiver(settings, app)
    ready()
    within_s = settings.archive_every_s + _STEP_AT_MOST_S
    with vitals.expected("it has not got on with its round", within_s) as beat:

        def between_steps() -> bool:
            beat()
            return stop.is_set()

        while not stop.is_set():
            troubles = archiver.round(is_stopping=between_steps)
            for trouble in troubles:
                _log.warning(
                    "The archiver leaves partition %s as it is: %s", trouble.partition, trouble.why
                )
            left = ", ".join(str(trouble.partition) for trouble in troubles)
            vitals.failing(f"its last round failed for partition {left}" if left else None)
            stop.wait(settings.archive_every_s)
