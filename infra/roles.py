"""Wiring: the roles that a process can run."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from remit.apps.app import App
from remit.infra.role_status import RoleStatus
from remit.schemas.errors import RemitError
from remit.schemas.keys import WORKER, Key, name_of
from remit.streams.instrumentation import vitals
from remit.streams.settings import Settings

Ready = Callable[[], None]
Role = Callable[[App, Settings, asyncio.Event, RoleStatus], Coroutine[Any, Any, None]]

# Each role imports what it needs itself, so that no process pays for another role's libraries.


async def _others_have_imported() -> None:
    """Imports hold up the event loop, on a busy machine for longer than a connection may take."""
    await asyncio.sleep(0)


async def _decider(
    app: App, settings: Settings, stop: asyncio.Event, role_status: RoleStatus
) -> None:
    from remit.streams.decider.service import Decider

    def serve(stopping: threading.Event, ready: Ready) -> None:
        role_status.decider = Decider(settings, app.domain_tools())
        role_status.decider.run(stopping, ready)

    await _on_a_thread(serve, stop, partial(role_status.started, "decider"))


async def _archiver(
    app: App, settings: Settings, stop: asyncio.Event, role_status: RoleStatus
) -> None:
    from remit.insight.archiver.service import run_archiver

    serve = partial(run_archiver, app, settings)
    await _on_a_thread(serve, stop, partial(role_status.started, "archiver"))


async def _on_a_thread(
    serve: Callable[[threading.Event, Ready], None], stop: asyncio.Event, ready: Ready
) -> None:
    loop, stopping = asyncio.get_running_loop(), threading.Event()

    def announce() -> None:
        loop.call_soon_threadsafe(ready)

    stopped = asyncio.create_task(stop.wait())
    stopped.add_done_callback(lambda _: stopping.set())
    try:
        await asyncio.to_thread(serve, stopping, announce)
    finally:
        stopped.cancel()


async def _outbox(
    app: App, settings: Settings, stop: asyncio.Event, role_status: RoleStatus
) -> None:
    from remit.infra.callback_server import taking_callbacks
    from remit.infra.worker_key import proven
    from remit.insight.forecaster import Forecaster
    from remit.outbox.service import run_outbox

    await _others_have_imported()
    key = await _worker_key(settings)
    async with proven(key, settings, stop), taking_callbacks(app, settings, key):
        ready = partial(role_status.started, "outbox")
        await run_outbox(app, settings, key, stop, ready, Forecaster.on_kafka(settings))


async def _projector(
    app: App, settings: Settings, stop: asyncio.Event, role_status: RoleStatus
) -> None:
    from remit.projections.engine.service import run_projector

    await _others_have_imported()
    await run_projector(app, settings, stop, partial(role_status.started, "projector"))


async def _worker_key(settings: Settings) -> Key:
    from remit.streams.client.connection import connect

    if (key := settings.own_key()) and key.actor.startswith("system:"):
        return key
    if not settings.dev:
        raise RemitError(f"The outbox needs REMIT_KEY set to the output of: remit key {WORKER}")
    async with connect(settings.model_copy(update={"key": None})) as client:
        return await client.identity.key("system", name_of(WORKER))


async def _http(app: App, settings: Settings, stop: asyncio.Event, role_status: RoleStatus) -> None:
    from remit.console.service import run_http

    await _others_have_imported()
    await run_http(app, settings, stop, partial(role_status.started, "http"))


ROLES: dict[str, Role] = {
    "decider": _decider,
    "outbox": _outbox,
    "http": _http,
    "projector": _projector,
}
ALL_ROLES = ROLES | {"archiver": _archiver}  # that one runs only where it is named


async def run_roles(
    app: App, settings: Settings, roles: Sequence[str], stop: asyncio.Event, ready: Ready
) -> None:
    """Run until `stop` is set, or a role fails."""
    role_status = RoleStatus(roles, stop, ready)
    async with AsyncExitStack() as stack:
        if settings.monitor_port is not None:
            from remit.infra.monitor import monitoring

            await stack.enter_async_context(monitoring(settings, role_status))
        await asyncio.to_thread(_require_safety, settings, roles)
        if not stop.is_set():
            await _run_together(app, settings, role_status)


def _require_safety(settings: Settings, roles: Sequence[str]) -> None:
    from remit.infra.startup_checks import require_proofs
    from remit.streams.checks import topic_settings

    topic_settings.refuse(topic_settings.judge(topic_settings.survey(settings), settings), settings)
    require_proofs(settings, roles)


async def _run_together(app: App, settings: Settings, role_status: RoleStatus) -> None:
    """The decider stops last, to hear all reports."""
    roles, stop, others_stopped = role_status.roles, role_status.stop, asyncio.Event()
    stops = {role: others_stopped if role == "decider" else stop for role in roles}

    async def run(role: str) -> None:
        if role == "decider" or settings.monitor_port is not None:  # the doctor reads a decider's
            vitals.current.set(role_status.vitals[role])
        await ALL_ROLES[role](app, settings, stops[role], role_status)

    tasks = {role: asyncio.create_task(run(role)) for role in roles}
    for task in tasks.values():
        task.add_done_callback(lambda _: stop.set())
    try:
        await stop.wait()
        others = (task for role, task in tasks.items() if role != "decider")
        await asyncio.gather(*others, return_exceptions=True)
    finally:
        stop.set()
        others_stopped.set()
        await asyncio.wait(tasks.values())
    for task in tasks.values():
        task.result()
