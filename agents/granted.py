"""The tools that a model may be shown: those that are applied, and that the run's key may call."""

import json
from functools import lru_cache

from remit.policy.contracts.json_schema import Reading
from remit.schemas.control import ToolSpec
from remit.schemas.errors import RemitError
from remit.streams.client.applied import tools_now, tools_with
from remit.streams.client.run import Run


async def granted_tools(run: Run) -> list[ToolSpec]:
    """Only for showing. An agent cannot check signatures, so the decider still judges each call."""
    return list((await tools_now(run.channel)).granted.values())


async def tools_of_turn(
    run: Run, turn: str, pending: str, *, untrusted: bool
) -> tuple[list[ToolSpec], dict[str, str]]:
    """Those granted now, and the safety of each that was granted when the turn first began."""
    if pending not in ("wait", "tell"):
        raise RemitError(f'pending is "wait" or "tell", and not {pending!r}.')
    granted = await granted_tools(run)
    now: dict[str, str] = {tool.name: tool.safety for tool in granted}
    return granted, await run.record(turn, lambda: now, untrusted=untrusted)


async def reading_of(run: Run, tool: str) -> Reading | None:
    """The schema of its arguments, as it was when tools were last shown."""
    spec = (await tools_with(run.channel, tool)).granted.get(tool)
    return _reading(spec.args_schema) if spec else None


@lru_cache(maxsize=1024)
def _reading(schema: str) -> Reading:
    return Reading(json.loads(schema))
