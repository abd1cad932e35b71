"""`run.dry_run`: the decider forecasts each call, and each limit says how much room it has."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from remit.apps.signatures import jsonable
from remit.apps.tools import Tool
from remit.kernel.drafting.bodies import Forecast, Share
from remit.policy.contracts.units import unit_of
from remit.schemas.hashing import Json
from remit.schemas.model import checked_name
from remit.schemas.provenance import LimitRead, ReadLimit, Rehearse, Rehearsed
from remit.streams.client.arguments import plain_arguments
from remit.streams.client.channel import Channel


@dataclass(frozen=True)
class Call:
    """A call to rehearse, with the `facts` to suppose and the session `notes` it would set."""

    tool: Tool[..., Any] | str
    args: Mapping[str, object] = field(default_factory=dict)
    _: KW_ONLY
    facts: object = None
    notes: Mapping[str, object] | None = None

    async def plain(self, channel: Channel) -> Json:
        name = self.tool.name if isinstance(self.tool, Tool) else checked_name(self.tool, "tool")
        args = await plain_arguments(channel, self.tool, dict(self.args))
        return jsonable({"tool": name, "args": args, "facts": self.facts, "notes": self.notes})


async def rehearse(channel: Channel, plan: Sequence[Call]) -> list[Forecast]:
    calls = await channel.wrap([await call.plain(channel) for call in plan])
    answer = (await channel.ask(Rehearse(channel.task, channel.run, calls))).get(Rehearsed)
    return await _against_limits(channel, await channel.vault.aopen(answer.forecasts))


async def _against_limits(channel: Channel, answer: Json) -> list[Forecast]:
    """A limit is a session of its own, so the decider that made the forecasts could not see it."""
    used: dict[tuple[str, str], int] = {}
    forecasts: list[Forecast] = []
    caveat: tuple[str, ...] = ()
    for forecast in msgspec.convert(answer, list[Forecast]):
        shares = []
        for share in forecast.limits:
            if (place := (share.session, share.period)) not in used:
                read = await channel.link.ask(channel.key, share.session, ReadLimit(share.period))
                used[place] = read.get(LimitRead).used
            shares.append(replace(share, used=used[place]))
        forecast = replace(forecast, limits=tuple(shares), assumed=forecast.assumed + caveat)
        if full := _full(shares):
            maximum, taken = map(unit_of("", full.currency).show, (full.maximum, full.used))
            reason = f"It would pass the limit of {maximum}, of which {taken} is used."
            rule = f"limit:{full.limit}"
            forecast = replace(forecast, verdict="deny", rule=rule, reason=reason, cost=0)
            caveat = ("An earlier call that a limit denies still counts as spent in the session.",)
        else:
            used |= {(share.session, share.period): share.used + share.amount for share in shares}
        forecasts.append(forecast)
    return forecasts


def _full(shares: Sequence[Share]) -> Share | None:
    return next((share for share in shares if share.used + share.amount > share.maximum), None)
