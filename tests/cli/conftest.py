import json
import secrets
from dataclasses import dataclass
from pathlib import Path

import pytest

import remit
from remit.infra.process import Child
from tests.cli.terminal import DESK, REMIT, Terminal
from tests.cluster import ROOT, environment, fresh_settings


@dataclass
class Desk:
    """The desk app, running. `remit` runs a verb, and `client` plays the agents."""

    remit: Terminal
    client: remit.BlockingClient
    ledger: Path

    def submit(self, session, tool, step="step", **args):
        with self.client.task(session, agent="clerk") as run:
            return run.step(step).submit(tool, **args)

    def call(self, session, tool, step="step", **args):
        """Wait for the step to end, and give its key."""
        with self.client.task(session, agent="clerk") as run:
            run.step(step).call(tool, **args)
            return run.step(step).key

    def effects(self, session):
        written = map(json.loads, self.ledger.read_text().splitlines())
        return [(effect, cents) for where, effect, cents in written if where == session]


@pytest.fixture(scope="session")
def desk(kafka, redis_url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    settings, ledger = fresh_settings(kafka, redis_url, folder / "home"), folder / "ledger"
    ledger.touch()
    terminal = Terminal(environment(settings, DESK_LEDGER=str(ledger)))
    terminal("apply", DESK)
    roles = Child("roles", [*REMIT, "serve", DESK], folder, cwd=ROOT, env=terminal.env)
    roles.start()
    try:
        roles.wait_until(lambda: "ready:" in roles.output())
        with remit.connect_blocking(settings) as client:
            yield Desk(terminal, client, ledger)
    finally:
        roles.stop()


@pytest.fixture
def session():
    return f"ticket-{secrets.token_hex(3)}"
