"""Remit on the real servers: a fresh namespace for each test, and roles to run in it."""

import asyncio
import inspect
import os
import secrets
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import remit
from remit.infra.process import Child
from remit.infra.roles import run_roles
from remit.streams.kafka import topics
from remit.streams.settings import Settings

ROOT = Path(__file__).parent.parent


@pytest.fixture
def settings(kafka, redis_url, tmp_path):
    return fresh_settings(kafka, redis_url, tmp_path / "home")


def fresh_settings(kafka, redis_url, home, **more):
    values = {
        "namespace": f"t{secrets.token_hex(6)}",
        "root_secret": secrets.token_hex(32),
        "partitions": 2,
        "http_port": 0,
        "dev": True,
    }
    return Settings(kafka=kafka, redis=redis_url, home=home, **values | more)


async def apply(app, settings):
    await asyncio.to_thread(topics.create, settings)
    async with remit.connect(settings) as client:
        await client.human("admin").apply(app, wait=False)


@asynccontextmanager
async def serving(app, settings, *roles):
    """Run roles in this process until the block ends."""
    stop, ready = asyncio.Event(), asyncio.Event()
    task = asyncio.create_task(run_roles(app, settings, roles, stop, ready.set))
    task.add_done_callback(lambda _: ready.set())
    try:
        await ready.wait()
        if not task.done():
            yield
    finally:
        stop.set()
        await task


@asynccontextmanager
async def running(app, settings, roles=("decider", "outbox")):
    """Apply the app, run its roles in this process, and give a client."""
    await apply(app, settings)
    async with serving(app, settings, *roles), remit.connect(settings) as client:
        yield client


def environment(settings, **more):
    """What a child process needs to join the same namespace."""
    values = settings.model_dump(exclude_none=True)
    plain = {name: getattr(v, "get_secret_value", v.__str__)() for name, v in values.items()}
    ours = {f"REMIT_{name.upper()}": value for name, value in plain.items()}
    return os.environ | ours | more


def role_process(app_name, settings, role, name=None, **env):
    """A `remit serve` process that a test may kill. Call `start_ready` on it, and `kill` after."""
    command = [sys.executable, "-m", "remit", "serve", app_name, "--role", role]
    folder = settings.home / "processes"
    return Child(name or role, command, folder, cwd=ROOT, env=environment(settings, **env))


async def start_ready(*children):
    for child in children:
        child.start()
    for child in children:
        await asyncio.to_thread(child.wait_until, lambda c=child: "ready" in c.output())


async def eventually(condition, timeout_s=60):
    """Wait until `condition()`, which may be async, is true, and return what it gave."""
    give_up = time.monotonic() + timeout_s
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < give_up, f"still not so after {timeout_s} s"
        await asyncio.sleep(0.05)
