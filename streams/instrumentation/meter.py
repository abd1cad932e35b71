"""Where the write path reports its timings. Until a monitor installs a meter, nothing is kept."""

from typing import Protocol


class Meter(Protocol):
    def committed(self, took_s: float) -> None: ...

    def decided(self, decisions: int, longest_wait_s: float | None) -> None:
        """One batch. A batch of timers has no command that waited."""

    def started_over(self) -> None: ...

    def attempted(self, tool: str, outcome: str, took_s: float) -> None: ...


installed: Meter | None = None
