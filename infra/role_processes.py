"""Role processes that are started again when they die, with their complaints passed on."""

import re
import threading
import time
from collections.abc import Callable, Mapping

from remit.infra.process import Child, stop_all

Report = Callable[[str, str], None]  # a role's name, and one line from it or about it

_READY = re.compile(r"^ready\b", re.MULTILINE)
_ROUTINE = re.compile(r"""ready\b|.{0,60}\b(INFO|DEBUG)\b|\s*$""")
_WATCH_S = 0.2
_LONGEST_PAUSE_S = 30
_GRACE_S = 60


class RoleProcesses:
    def __init__(self, roles: Mapping[str, Child], report: Report) -> None:
        self.roles, self._report = dict(roles), report
        self._lock, self._stopping = threading.Lock(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._read = {name: _size(child) for name, child in roles.items()}
        self._pause_s = dict.fromkeys(roles, 0.0)
        self._restart_s: dict[str, float] = {}

    def start(self) -> None:
        """Return when every role serves. One that dies before then is an error."""
        for child in self.roles.values():
            child.start()

        def all_serve() -> bool:
            for child in self.roles.values():
                child.check()
            return all(map(_serves, self.roles.values()))

        for child in self.roles.values():
            child.wait_until(all_serve)
        self._watcher.start()

    def kill(self, name: str) -> None:
        """End a role as a crash would. It is started again."""
        with self._lock:
            self.roles[name].kill()

    def stop(self) -> None:
        """The decider goes last, to hear the reports of work in hand."""
        self._stopping.set()
        try:
            if was_watching := self._watcher.is_alive():
                self._watcher.join()
            for last in (False, True):
                turn = (child for name, child in self.roles.items() if (name == "decider") == last)
                stop_all(turn, _GRACE_S)
            for name in self.roles if was_watching else ():
                self._pass_on(name)
        finally:
            for child in self.roles.values():
                child.kill()

    def _watch(self) -> None:
        while not self._stopping.wait(_WATCH_S):
            for name, child in self.roles.items():
                with self._lock:
                    is_running = child.running
                    self._pass_on(name)
                    if not is_running:
                        self._revive(name, child)

    def _revive(self, name: str, child: Child) -> None:
        """Restart a role: at once if it had been serving, and with back-off if it never started."""
        if name not in self._restart_s:
            longer_s = min(2 * self._pause_s[name] or 1, _LONGEST_PAUSE_S)
            self._pause_s[name] = pause_s = 0 if _READY.search(child.output()) else longer_s
            self._restart_s[name] = time.monotonic() + pause_s
            when = f" in {pause_s:g} s" if pause_s else ""
            self._report(name, f"It stopped. Starting it again{when}.")
        if time.monotonic() >= self._restart_s[name]:
            del self._restart_s[name]
            child.start()

    def _pass_on(self, name: str) -> None:
        child = self.roles[name]
        if _size(child) <= self._read[name]:
            return
        with child.log.open("rb") as log:
            log.seek(self._read[name])
            whole_lines = b"".join(log.read().rpartition(b"\n")[:2])
        self._read[name] += len(whole_lines)
        for line in whole_lines.decode(errors="replace").splitlines():
            if not _ROUTINE.match(line):
                self._report(name, line)


def _serves(child: Child) -> bool:
    return child.running and bool(_READY.search(child.output()))


def _size(child: Child) -> int:
    return child.log.stat().st_size if child.log.exists() else 0
