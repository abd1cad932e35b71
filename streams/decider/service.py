"""The decider role: a consumer group shares out the partitions, and each gets an owner.

The group decides only who should write. The transactional id is what stops the others.
"""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import OFFSET_END, Consumer, KafkaError, TopicPartition

from remit.apps.domains import DomainTool
from remit.schemas.errors import RemitError
from remit.streams.decider.control_follower import ControlFollower
from remit.streams.decider.owner import Owner, Shared
from remit.streams.decider.watchdog import Watchdog
from remit.streams.kafka import clients, topics
from remit.streams.kafka.decider_group import CLIENT_ID, decider_group
from remit.streams.settings import Settings

_log = logging.getLogger("remit.decider")


class Decider:
    def __init__(
        self, settings: Settings, handlers: Mapping[str, DomainTool[..., Any]] | None = None
    ) -> None:
        self._settings = settings
        layout = topics.describe(settings)
        self.watchdog = Watchdog(handlers or {})
        follower, relay = ControlFollower(settings), clients.producer(settings)
        self._shared = Shared(settings, layout, follower, relay, self.watchdog.handlers)
        self.owners: dict[int, Owner] = {}
        self._has_joined = False

    @property
    def is_ready(self) -> bool:
        """Each of its partitions is served, or has stopped for good and has said why."""
        owners = list(self.owners.values())
        return self._has_joined and all(owner.is_serving or owner.failure for owner in owners)

    @property
    def trouble(self) -> str | None:
        """Why some partition of this decider is not being served, if one is not."""
        if handler := self.watchdog.stuck:
            return f"the handler {handler} does not return"
        idle = [owner for owner in list(self.owners.values()) if not owner.is_serving]
        if stopped := [owner.number for owner in idle if owner.failure]:
            return f"partition {min(stopped)} has stopped"
        return f"partition {idle[0].number} is being taken over" if idle else None

    def run(self, stop: threading.Event, ready: Callable[[], None]) -> None:
        """Serve until `stop` is set. A partition whose ledger is broken stops alone, if it can."""
        member = clients.consumer(
            self._settings,
            group_id=decider_group(self._settings),
            client_id=CLIENT_ID,
            partition_assignment_strategy="cooperative-sticky",
            session_timeout_ms=clients.SESSION_TIMEOUT_MS,
            heartbeat_interval_ms=clients.HEARTBEAT_MS,
            auto_offset_reset="latest",
        )
        with closing(self._shared.follower), closing(member), self.watchdog.watching():
            topic = self._settings.topic("commands")
            member.subscribe([topic], on_assign=self._take, on_revoke=self._give_up)
            try:
                self._watch(member, stop, ready)
            finally:  # no owner may outlive the clients that it shares
                for owner in self.owners.values():
                    owner.finish()
                self._stop(list(self.owners))
                self._shared.relay.flush(5)

    def _watch(self, member: Consumer, stop: threading.Event, ready: Callable[[], None]) -> None:
        was_ready = False
        while not stop.is_set():
            heard = member.poll(0.25 if was_ready else 0.05)
            if heard is not None and (error := heard.error()):
                if error.fatal() or error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                    raise RemitError(f"Cannot join the deciders' group: {error.str()}")
                _log.warning("The deciders' group: %s", error.str())
            self._shared.follower.keep_fresh()
            self._shared.relay.poll(0)
            failures = [owner.failure for owner in self.owners.values() if owner.failure]
            if failures and len(failures) == len(self.owners):
                raise failures[0]
            if not was_ready and self.is_ready:
                was_ready = True
                ready()

    def _take(self, member: Consumer, partitions: list[TopicPartition]) -> None:
        for each in partitions:
            each.offset = OFFSET_END
        member.incremental_assign(partitions)
        member.pause(partitions)
        for each in partitions:
            if each.partition >= self._shared.layout.partitions:
                _log.error(
                    "Partition %d was added, and is not served. See: remit doctor", each.partition
                )
                continue
            self.owners[each.partition] = owner = Owner(each.partition, self._shared)
            owner.start()
        self._has_joined = True

    def _give_up(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        self._stop([each.partition for each in partitions])

    def _stop(self, numbers: list[int]) -> None:
        leaving = [self.owners.pop(number) for number in numbers if number in self.owners]
        for owner in leaving:
            owner.stopping.set()
        for owner in leaving:
            owner.join()
