"""When retention may delete, and up to where. Only what Kafka has already let go is deleted."""

import logging
import secrets
from collections.abc import Iterator
from functools import reduce
from itertools import takewhile

from confluent_kafka import KafkaError

from remit.apps.app import App
from remit.insight.archiver.app_check import require_current
from remit.insight.archiver.deleting import delete
from remit.insight.archiver.expiry import examining
from remit.kernel.partition.ports import wall_clock
from remit.policy.control.root_secrets import last_in_force
from remit.policy.control.state import Control
from remit.projections.custom import Custom
from remit.schemas.closing import ExpireSession
from remit.schemas.errors import RemitError
from remit.schemas.keys import ROOT, Keyring
from remit.schemas.sending import command_for, signed
from remit.storage.legal_holds import LegalHolds
from remit.streams import log
from remit.streams.decider.kafka_log import produce
from remit.streams.kafka import clients, topics
from remit.streams.settings import DAY_MS, Settings

_log = logging.getLogger("remit.archiver")

LEAST_DAYS = 30  # so that a period given in years deletes nothing
_MOST_REST_DAYS = 30  # each deletion has every view and index built again
_AGAIN_MS = 3_600_000
_MOST_ASKED = 10_000  # of one partition in one round, since live work waits behind them


class Retention:
    def __init__(self, settings: Settings, app: App | None, partitions: list[int]) -> None:
        assert settings.retention_days is not None
        if settings.retention_days < LEAST_DAYS and not settings.dev:
            raise RemitError(
                f"REMIT_RETENTION_DAYS counts days, and takes {LEAST_DAYS} or more. "
                "Seven years are 2557."
            )
        if settings.trim_after_days is None or settings.trim_after_days > settings.retention_days:
            raise RemitError(
                "Retention deletes only what Kafka has let go. Set REMIT_TRIM_AFTER_DAYS too, "
                "to no more than REMIT_RETENTION_DAYS."
            )
        if app is None:
            raise RemitError("Retention keeps the states of the app's views. Name it with --app.")
        self._settings, self._partitions, self._days = settings, partitions, settings.retention_days
        self._app, self._archive = app, log.Archive(settings)
        self._views = [Custom(view, settings.vault()) for view in app.views.values()]
        self._holds = LegalHolds(self._archive.files, settings.namespace)
        self._note, self._not_before_ms = f"retention/{settings.namespace}", 0
        self._has_asked = self._is_follow_up = False
        self._before_ms: int | None = None

    def is_due(self) -> bool:
        noted = self._archive.files.read(self._note) or b""
        rest_ms = min(self._days / 10, _MOST_REST_DAYS) * DAY_MS
        is_recent = noted.isdigit() and 0 <= wall_clock() - int(noted) < rest_ms
        return not is_recent and wall_clock() >= self._not_before_ms

    def finish(self, *, is_whole: bool) -> None:
        """Tell views and indexes to let go of what was deleted. Any rest is due in an hour."""
        archive = self._archive
        if count := sum(archive.of("events", number).revisions() for number in self._partitions):
            archive.files.create_file(f"{archive.folder}deletions/{count}", b"")
        has_asked, self._has_asked = self._has_asked, False
        # The round that follows a request keeps its cut-off, or it would find newer sessions to
        # expire and never rest. No later one does, so a decider that is away holds back no other.
        self._is_follow_up = has_asked and not self._is_follow_up
        if not self._is_follow_up:
            self._before_ms = None
        if is_whole and not has_asked:
            archive.files.write(self._note, b"%d" % wall_clock())
        else:
            self._not_before_ms = wall_clock() + _AGAIN_MS

    def apply(self, number: int) -> Iterator[object]:
        """It yields between steps, where the caller may stop."""
        if self._before_ms is None:
            self._before_ms = int(self._now_ms() - self._days * DAY_MS)
        settings, before_ms = self._settings, self._before_ms
        events, commands = self._archive.of("events", number), self._archive.of("commands", number)
        low = log.beginnings(settings, "events", [number])[number]
        trimmed = takewhile(lambda it: it.end <= low, events.between(0))
        if not (old := list(takewhile(lambda it: it.newest_ms <= before_ms, trimmed))):
            return
        with examining(settings, events, old, self._views) as (expired, steps):
            yield from steps
            changes, keyrings = list(log.everything(settings, "control")), settings.keyring()
            control = reduce(lambda before, it: before.after(it, keyrings), changes, Control())
            require_current(self._app, control, settings)
            keyring = last_in_force(changes, keyrings)
            count = 0
            for lost in delete(events, commands, old, expired, self._holds, keyring):
                count += lost
                yield lost
            self._ask_to_expire(expired.still_listening, keyring)
        if count:
            _log.info("Retention has deleted %d decisions of partition %d", count, number)

    def _ask_to_expire(self, sessions: set[str], keyring: Keyring) -> None:
        """A decider must first agree to record no more about them. A later round deletes them."""
        if not sessions:
            return
        settings, producer = self._settings, clients.producer(self._settings)
        fates: list[KafkaError | None] = []
        for name in sorted(sessions)[:_MOST_ASKED]:
            command = command_for(
                name, ExpireSession(), id=secrets.token_hex(8), actor=ROOT, now_ms=wall_clock()
            )
            record = signed(command, keyring.root, settings.namespace, len(self._partitions))
            topic = settings.topic("commands")
            produce(producer, topic, record, on_delivery=lambda error, _: fates.append(error))
        self._has_asked = True
        if producer.flush(topics.TIMEOUT_S) or any(fates):
            why = next((error.str() for error in fates if error), "Kafka does not answer")
            raise RemitError(f"Some sessions stay, since the archiver cannot send commands: {why}")
        _log.info("%d sessions go in a later round, once their decider lets them", len(fates))

    def _now_ms(self) -> int:
        """One clock that has jumped ahead deletes nothing: a decider's must agree."""
        lasts = (self._archive.of("events", number).last() for number in self._partitions)
        return min(wall_clock(), max((last.newest_ms for last in lasts if last), default=0))
