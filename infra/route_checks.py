"""Whether the direct route from this machine to each decider works. Without it, Kafka serves."""

import asyncio

from remit.schemas.errors import RemitError
from remit.streams.checks.findings import Finding
from remit.streams.kafka import decider_group
from remit.streams.link.dialler import greet
from remit.streams.settings import Settings

_CHECK = "direct route"
_SLOWER = "Commands from here go by Kafka, which is slower."


async def check_routes(settings: Settings) -> list[Finding]:
    if not settings.direct:
        return [Finding(_CHECK, "skip", f"REMIT_DIRECT is off. {_SLOWER}")]
    try:
        routes = await asyncio.to_thread(decider_group.routes, settings)
    except RemitError as error:
        mend = f"{_SLOWER} Allow this Kafka user Describe on the deciders' group."
        return [Finding(_CHECK, "warn", str(error), mend)]
    return await asyncio.gather(*(_check(host, address, settings) for host, address in routes))


async def _check(host: str, address: str | None, settings: Settings) -> Finding:
    if address is None:
        what = f"The decider on {host} offers no address that this machine can dial."
        mend = f"{_SLOWER} Give it REMIT_DIRECT_HOST, REMIT_DIRECT_URL and a certificate."
        return Finding(_CHECK, "warn", what, mend)
    try:
        await greet(address, settings)
    except (OSError, RemitError) as error:
        what = f"Cannot reach the decider at {address}: {str(error) or 'it did not answer'}."
        mend = f"{_SLOWER} Check its REMIT_DIRECT_URL, the firewall and REMIT_DIRECT_CA_FILE."
        return Finding(_CHECK, "warn", what, mend)
    return Finding(_CHECK, "ok", f"The decider at {address} answers.")
