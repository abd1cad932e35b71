"""The tools that a model may be shown: those that are applied, and that the run's key may call."""

from weakref import WeakKeyDictionary

from remit.kernel.partition.ports import Bus
from remit.policy.contracts.contract import Contract
from remit.policy.control.state import Control
from remit.schemas.control import NOTIFY, ToolSpec
from remit.schemas.errors import RemitError
from remit.streams.client.run import Run
from remit.streams.link.rules import caught_up

_controls: WeakKeyDictionary[Bus, Control] = WeakKeyDictionary()


async def granted_tools(run: Run) -> list[ToolSpec]:
    """Only for showing. An agent cannot check signatures, so the decider still judges each call."""
    bus = run.channel.link.bus
    control = _controls[bus] = await caught_up(_controls.get(bus) or Control(), bus, None)
    grant = control.grants.get(run.channel.key.id)
    return [
        tool.spec
        for name, tool in control.manifest.tools.items()
        if grant and grant.may_call(name) and name != NOTIFY and not tool.is_undo
    ]


async def tools_of_turn(
    run: Run, turn: str, pending: str, *, untrusted: bool
) -> tuple[list[ToolSpec], dict[str, str]]:
    """Those granted now, and the safety of each that was granted when the turn first began."""
    if pending not in ("wait", "tell"):
        raise RemitError(f'pending is "wait" or "tell", and not {pending!r}.')
    granted = await granted_tools(run)
    now: dict[str, str] = {tool.name: tool.safety for tool in granted}
    return granted, await run.record(turn, lambda: now, untrusted=untrusted)


async def contract_of(run: Run, tool: str) -> Contract | None:
    """As it was when tools were last shown."""
    bus = run.channel.link.bus
    if bus not in _controls:
        await granted_tools(run)
    return _controls[bus].manifest.tools.get(tool)
