"""A whole Remit on this machine: Kafka, Redis and every role, with its data in one folder."""

import asyncio
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from remit.apps.app import App
from remit.infra.errors import InfraError
from remit.infra.folder import LOOPBACK, FolderLock, remembered_ports
from remit.infra.kafka import LocalKafka
from remit.infra.process import Child
from remit.infra.redis import LocalRedis
from remit.infra.role_processes import Report, RoleProcesses
from remit.infra.roles import ROLES
from remit.policy.control.plan import validated
from remit.schemas.formats import FORMAT, Switched
from remit.streams.client.connection import connect
from remit.streams.kafka import topics
from remit.streams.settings import SAVED, Settings, saved

# These may name a real cluster, which development must never touch.
IGNORED: tuple[str, ...] = (
    "REMIT_KAFKA",
    "REMIT_REDIS",
    "REMIT_BLOBS",
    "REMIT_ROOT_SECRET",
    "REMIT_OLD_ROOT_SECRETS",
    "REMIT_HTTP_KEY",
    "REMIT_PUBLIC_KEY",
    "REMIT_KEY",
    "REMIT_ADDRESS",
)
# Local servers take no login or TLS, and the roles' processes cannot share a monitor's port.
_UNSET = {
    name: field.default
    for name, field in Settings.model_fields.items()
    if name.startswith(("kafka_", "monitor_", "direct_")) and name != "direct_port"
}
IGNORED += tuple(f"REMIT_{name.upper()}" for name in _UNSET)

_PARTITIONS = 4
_APPLIER = "dev"


class Dev:
    """`start` and `stop` block, so async code calls them in a thread.

    Each role is a process that imports `app_name` (module:attribute) from `cwd`, with `env` added
    to its environment. `report` hears their warnings, errors and restarts.
    """

    settings: Settings
    processes: RoleProcesses

    def __init__(
        self,
        app: App,
        app_name: str,
        home: Path,
        *,
        fsync: bool = True,
        roles: Sequence[str] = (),
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        report: Report = lambda role, line: None,
        accept_losses: Sequence[str] = (),
    ) -> None:
        self.home = home.resolve()
        self.kafka = LocalKafka(self.home / "kafka", fsync=fsync)
        self.redis = LocalRedis(self.home / "redis")
        self._app, self._app_name, self._roles = app, app_name, roles or tuple(ROLES)
        self._cwd, self._env, self._report = cwd, dict(env or {}), report
        self._accept_losses = accept_losses
        self._folder, self._stack = self.home / "roles", ExitStack()

    @property
    def url(self) -> str:
        """Where the http role listens."""
        return f"http://{LOOPBACK}:{self.settings.http_port}"

    @property
    def address(self) -> str:
        """Where the decider takes clients that have no Kafka."""
        return f"ws://{LOOPBACK}:{self._direct_port}"

    def start(self) -> None:
        """Return when every role serves. If anything fails, nothing is left running."""
        validated(self._app.manifest())
        with ExitStack() as stack:
            stack.enter_context(FolderLock(self._folder))
            values, own_port = self._values(), Settings.load(home=self.home).direct_port
            self._save(values)  # first, so that no ledger exists whose secret was not saved
            stack.enter_context(self.redis)
            stack.enter_context(self.kafka)
            values |= {"kafka": self.kafka.bootstrap, "redis": self.redis.url}
            self._save(values)
            settings = Settings.load(home=self.home, **values)
            cleared = dict.fromkeys(["key", "blobs", "address"])
            self.settings = settings.model_copy(update=cleared | _UNSET)
            topics.create(self.settings)
            asyncio.run(self._apply())
            self._direct_port = own_port or remembered_ports(self._folder, ["direct"])["direct"]
            self.processes = RoleProcesses(
                {role: self._child(role) for role in self._roles}, self._report
            )
            stack.callback(self.processes.stop)
            self.processes.start()
            self._stack = stack.pop_all()

    def check(self) -> None:
        """Raise if Kafka or Redis has died. Roles are started again; servers are not."""
        self.kafka.check()
        self.redis.check()

    def stop(self) -> None:
        """Roles first, then the servers. The data is kept."""
        self._stack.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _values(self) -> dict[str, Any]:
        values, file = saved(self.home), self.home / SAVED
        if values and not values.get("dev"):
            raise InfraError(f"{file} is not from `remit dev`. Set REMIT_HOME to another folder.")
        if "root_secret" not in values and self.kafka.folder.exists():
            raise InfraError(
                f"{file} has lost the root secret of the data beside it. "
                f"Restore the file, or delete {self.home} to start afresh."
            )
        own = Settings.load(home=self.home)
        port = own.http_port if os.environ.get("REMIT_HTTP_PORT") else 0
        first = {"root_secret": secrets.token_hex(32), "partitions": _PARTITIONS, "dev": True}
        return {
            **first,
            **values,
            "namespace": own.namespace,
            "http_port": port or remembered_ports(self._folder, ["http"])["http"],
        }

    def _save(self, values: dict[str, Any]) -> None:
        if not (ignore := self.home / ".gitignore").exists():
            ignore.write_text("*\n")
        # A temporary file is readable by its owner alone from the start.
        with tempfile.NamedTemporaryFile("w", dir=self.home, delete=False) as draft:
            json.dump(values, draft, indent=2)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(self.home / SAVED)

    async def _apply(self) -> None:
        async with connect(self.settings) as client:
            governor = client.governor
            if (await governor.control()).format < FORMAT:  # it starts every role, so all are new
                await governor.change(Switched(FORMAT), self.settings.keyring().root, wait=False)
            await client.human(_APPLIER).apply(
                self._app, wait=False, accept_losses=self._accept_losses
            )

    def _child(self, role: str) -> Child:
        inherited = {name: value for name, value in os.environ.items() if name not in IGNORED}
        own = {
            "REMIT_HOME": str(self.home),
            "REMIT_DEV": "true",
            "REMIT_HTTP_HOST": LOOPBACK,  # in development, whoever reaches it can be anyone
            "REMIT_HTTP_PORT": str(self.settings.http_port),
            "REMIT_DIRECT_PORT": str(self._direct_port),
            "PYTHONUNBUFFERED": "1",
        }
        command = [sys.executable, "-m", "remit", "serve", self._app_name, "--role", role]
        return Child(role, command, self._folder, cwd=self._cwd, env=inherited | own | self._env)
