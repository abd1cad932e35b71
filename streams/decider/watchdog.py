"""Ending a domain tool that never returns, since it holds up every partition in its process.

The kernel reads no clock, so the limit is kept from outside. Replay runs no domain tool, so it
cannot disagree about which were ended.
"""

import copy
import ctypes
import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from remit.apps.domains import DomainTool

_log = logging.getLogger("remit.decider")

# Looks are counted, not seconds, so that a process that was frozen blames no tool.
LOOK_EVERY_S = 0.1
LOOKS_ALLOWED = 20


class TookTooLong(SystemExit):
    """Of this kind so that a tool's own `except Exception` lets it pass."""


@dataclass(slots=True)
class _Call:
    tool: str
    thread: int
    looks: int = 0


class Watchdog:
    """`domain_tools` are the given ones, watched. Owners take turns, so one runs at a time."""

    def __init__(self, domain_tools: Mapping[str, DomainTool[..., Any]]) -> None:
        self._call: _Call | None = None
        self._lock = threading.Lock()  # so that an interruption lands in the call that earned it
        self.domain_tools = {version: copy.copy(tool) for version, tool in domain_tools.items()}
        for tool in self.domain_tools.values():
            tool.watched = partial(self._calling, tool.name)

    @property
    def stuck(self) -> str | None:
        """A domain tool that did not end when told to, as in a blocking call."""
        call = self._call
        return call.tool if call and call.looks >= 2 * LOOKS_ALLOWED else None

    @contextmanager
    def watching(self) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while self.domain_tools and not done.wait(LOOK_EVERY_S):
                self._look()

        threading.Thread(target=watch, name="watchdog", daemon=True).start()
        try:
            yield
        finally:
            done.set()

    @contextmanager
    def _calling(self, tool: str) -> Iterator[None]:
        self._call = _Call(tool, threading.get_ident())
        try:
            yield
        finally:
            with self._lock:
                self._call = None

    def _look(self) -> None:
        with self._lock:
            if (call := self._call) is None:
                return
            call.looks += 1
            if call.looks == LOOKS_ALLOWED:
                thread, error = ctypes.c_ulong(call.thread), ctypes.py_object(TookTooLong)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
        if call.looks == LOOKS_ALLOWED:
            _log.error("Ending the domain tool %s, which has not returned.", call.tool)
        elif call.looks == 2 * LOOKS_ALLOWED:
            _log.critical("The domain tool %s cannot be ended. Restart this decider.", call.tool)
