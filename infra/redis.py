"""A real Redis 8 on a loopback port."""

from collections.abc import Sequence
from pathlib import Path

import redis

from remit.infra.errors import InfraError
from remit.infra.folder import LOOPBACK, remembered_ports
from remit.infra.process import Child
from remit.infra.programs import conda_program
from remit.infra.server import LocalServer


class LocalRedis(LocalServer):
    """Keeps a snapshot in `folder`. `arguments` go last on redis-server's command line."""

    PACKAGE, PROGRAM = "redis-server>=8,<9", "redis-server"

    def __init__(self, folder: Path, *, arguments: Sequence[str] = ()) -> None:
        super().__init__(folder)
        self._arguments = arguments
        self._port = 0
        self._child: Child | None = None

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}/0"

    @property
    def port(self) -> int:
        self._started()
        return self._port

    @property
    def pid(self) -> int:
        return self._started().pid

    def check(self) -> None:
        """Raise if Redis has ended without being told to."""
        self._started().check()

    def _started(self) -> Child:
        if self._child is None:
            raise InfraError("Redis has not been started. Call start() first.")
        return self._child

    def _options(self, port: int) -> list[str]:
        return [
            *("--bind", LOOPBACK),
            *("--port", str(port)),
            *("--maxmemory-policy", "noeviction"),
            # Views can be rebuilt, so a snapshot each hour and at a clean stop is enough.
            *("--save", "3600 1"),
            # Redis otherwise exits where the user's locale is not installed.
            *("--locale-collate", "C"),
            *self._arguments,
        ]

    def _launch(self) -> None:
        program = conda_program(self.PACKAGE, self.PROGRAM)
        self._port = remembered_ports(self.folder, ["redis"])["redis"]
        command = [str(program), *self._options(self._port)]
        self._child = Child("redis", command, self.folder, cwd=self.folder)
        self._child.start()
        self._child.wait_until(self._serves)

    def _serves(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=1, retry=None) as client:
                return bool(client.ping())
        except redis.AuthenticationError:
            return True  # it answered, and `arguments` gave it a password
        except (redis.ConnectionError, redis.TimeoutError):
            return False

    def _shut_down(self) -> None:
        if self._child is not None:
            self._child.stop()

    def _kill(self) -> None:
        if self._child is not None:
            self._child.kill()
