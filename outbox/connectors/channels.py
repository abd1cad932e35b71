"""The tool that sends an app's notices, each by the channel that it names."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec.structs import replace

from remit.apps.app import App
from remit.apps.operation import Operation, Retry
from remit.apps.tools import Tool
from remit.kernel.tools import Options
from remit.schemas.control import NOTIFY, TERSE, ToolSpec
from remit.schemas.errors import RemitError

Notice = dict[str, Any]
Sender = Callable[[Operation, Notice], Awaitable[None]]

_ATTEMPTS = 12  # with the back-off, a quarter of an hour


class _NoticeTool(Tool[..., None]):
    """A notice in doubt is sent again: to tell a human twice is better than not at all."""

    def __init__(self) -> None:
        self.senders: dict[str, Sender] = {}

        async def send_notice(op: Operation, /, notice: dict[str, Any]) -> None:
            if (channel := notice.get("channel", TERSE)) not in self.senders:
                raise Retry(f"This worker's app sends no notices by {channel}.")
            await self.senders[channel](op, notice)

        options = Options(name=NOTIFY, idempotent=True, timeout=15, attempts=_ATTEMPTS)
        super().__init__(send_notice, "external", options)

    def spec(self, time_zone: str = "UTC") -> ToolSpec:
        spec, channels = super().spec(time_zone), tuple(sorted(self.senders))
        return replace(spec, channels=() if channels == (TERSE,) else channels)


def add_channel(app: App, channel: str, sender: Sender) -> None:
    tool = app.declared_tools.get(NOTIFY) or app.add(_NoticeTool())
    if not isinstance(tool, _NoticeTool) or channel in tool.senders:
        raise RemitError(f"{app.name} already sends its notices that way. Keep one of the two.")
    tool.senders[channel] = sender
