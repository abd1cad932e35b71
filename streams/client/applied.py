"""What a run knows of the applied tools: from the control topic, or with no Kafka, its decider."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from remit.kernel.partition.ports import Bus
from remit.streams.client.channel import Channel
from remit.streams.direct.errands import ListTools, Tools
from remit.streams.direct.tools import tools_for
from remit.streams.link.routed_bus import errands_of
from remit.streams.link.rules import caught_up

if TYPE_CHECKING:
    from remit.policy.control.state import Control

_controls: "WeakKeyDictionary[Bus, Control]" = WeakKeyDictionary()
_known: WeakKeyDictionary[Bus, dict[str, Tools]] = WeakKeyDictionary()  # for each key


async def tools_now(channel: Channel) -> Tools:
    bus, key = channel.link.bus, channel.key
    known = _known.setdefault(bus, {})
    last = known.get(key.id) or Tools()
    if errands := errands_of(bus):
        tools = await errands.ask(key, channel.session, ListTools(last.offset), Tools) or last
    else:
        control = _controls[bus] = await caught_up(_controls.get(bus), bus, None)
        tools = last if control.offset == last.offset else tools_for(control, key.id)
    known[key.id] = tools
    return tools


async def tools_with(channel: Channel, tool: str) -> Tools:
    """As they were last read, unless that had no such tool."""
    last = _known.get(channel.link.bus, {}).get(channel.key.id)
    return last if last and tool in last.granted else await tools_now(channel)
