"""/health, /ready and /metrics for the roles of one process, on a port of their own."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar

from aiohttp import web
from confluent_kafka import KafkaException
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from redis import RedisError

from remit.infra import metrics
from remit.infra.role_status import RoleStatus
from remit.projections.queries.views import Views
from remit.schemas.errors import RemitError, explain_os_error
from remit.streams.instrumentation import meter
from remit.streams.kafka.admin import Pulse
from remit.streams.settings import Settings

T = TypeVar("T")

_log = logging.getLogger("remit.monitor")

_WAIT_S = 3  # a scrape must answer even when Kafka or Redis does not


class Monitor:
    def __init__(self, settings: Settings, role_status: RoleStatus, views: Views | None) -> None:
        self._settings, self._role_status, self._views = settings, role_status, views
        self._pulse, self.timings = Pulse(settings), metrics.Timings()
        self._looking = threading.Lock()

    async def health(self, _: web.Request) -> web.Response:
        """Only what a restart mends: the event loop turns, and no domain tool is stuck."""
        decider = self._role_status.decider
        if decider and decider.watchdog.stuck:
            return web.json_response({"status": decider.trouble}, status=503)
        return web.json_response({"status": "ok"})

    async def ready(self, _: web.Request) -> web.Response:
        troubles = await self._troubles()
        roles = {role: trouble or "ready" for role, trouble in troubles.items()}
        return web.json_response(roles, status=503 if any(troubles.values()) else 200)

    async def scrape(self, _: web.Request) -> web.Response:
        ready = {role: not trouble for role, trouble in (await self._troubles()).items()}
        gauges = [metrics.gauge("remit_ready", "1 if the role is ready.", "role", ready)]
        is_up = await _if_prompt(asyncio.to_thread(self._sees_blob_store))
        gauges.append(metrics.blob_store_gauge(is_up=bool(is_up)))
        decider, has_kafka = self._role_status.decider, await self._has_kafka()
        if decider:
            gauges += metrics.partition_gauges(decider) + metrics.disk_gauges(decider)
        if decider and has_kafka:
            gauges += await _if_prompt(metrics.lag_gauges(decider, self._settings)) or []
        if self._views and has_kafka:
            gauges += await _if_prompt(metrics.view_gauges(self._views)) or []
        headers = {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=self.timings.page(gauges), headers=headers)

    def _sees_blob_store(self) -> bool:
        """Only one check runs at a time, so that a hung store cannot use up the threads."""
        if not self._looking.acquire(timeout=_WAIT_S):
            return False
        try:
            self._settings.vault().blobs.require_available()
        finally:
            self._looking.release()
        return True

    async def _has_kafka(self) -> bool:
        return await asyncio.to_thread(self._pulse.beats)

    async def _troubles(self) -> dict[str, str | None]:
        return {role: await self._trouble(role) for role in self._role_status.roles}

    async def _trouble(self, role: str) -> str | None:
        role_status = self._role_status
        if role_status.stop.is_set():
            return "stopping"
        if role in role_status.starting:
            return "starting"
        if not await self._has_kafka():
            return "Kafka does not answer"
        if role == "decider" and role_status.decider:
            return role_status.decider.trouble or role_status.vitals[role].stalled
        if role == "projector" and self._views:
            if (statuses := await _if_prompt(self._views.status())) is None:
                return "the views cannot be read"
            if stopped := [view.name for view in statuses if view.state == "stopped"]:
                return f"the view {stopped[0]} has stopped"
        return role_status.vitals[role].stalled


async def _if_prompt(reading: Awaitable[T]) -> T | None:
    try:
        return await asyncio.wait_for(reading, _WAIT_S)
    except (TimeoutError, RemitError, RedisError, KafkaException):
        return None


@asynccontextmanager
async def monitoring(settings: Settings, role_status: RoleStatus) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        has_views = "projector" in role_status.roles
        views = await stack.enter_async_context(Views(settings)) if has_views else None
        monitor, routes = Monitor(settings, role_status, views), web.Application()
        routes.router.add_get("/health", monitor.health)
        routes.router.add_get("/ready", monitor.ready)
        routes.router.add_get("/metrics", monitor.scrape)
        runner = web.AppRunner(routes, access_log=None, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        host, port = settings.monitor_host, settings.monitor_port
        advice = "Give each process its own REMIT_MONITOR_PORT."
        with explain_os_error(f"Cannot listen on {host} port {port}", advice):
            await web.TCPSite(runner, host, port).start()
        _log.info("Monitoring on %s port %d", host, runner.addresses[0][1])
        stack.callback(setattr, meter, "installed", meter.installed)
        meter.installed = monitor.timings
        yield
