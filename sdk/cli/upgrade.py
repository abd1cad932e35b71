import asyncio

import click

from remit.cli.changing import acknowledged, acknowledgement
from remit.cli.common import human_verb
from remit.cli.layout import conclude
from remit.schemas.errors import RemitError
from remit.schemas.formats import FORMAT, Switched
from remit.streams.client.connection import connect
from remit.streams.kafka.decider_group import older_deciders


@click.command("upgrade")
@human_verb
async def command(human: str | None, as_json: bool) -> None:
    """Switch the namespace to this release's format, which turns on its stricter checks.

    Run it once every role runs this release. There is no way back: an older decider stops at the
    switch. It takes the key of a human with the admin role, or else the root secret.
    """
    async with connect() as client:
        governor, settings = client.governor, client.settings
        before = (await governor.control()).format
        if hosts := await asyncio.to_thread(older_deciders, settings):
            raise RemitError(
                f"Nothing was changed: an older decider still runs on {', '.join(hosts)}. "
                "Upgrade or stop it, then run this again."
            )
        if governor.keyring and not (settings.key or settings.dev):
            key = governor.keyring.root
        else:
            key = await client.identity.key("human", human)
        heard = await acknowledged(settings, governor.change, Switched(FORMAT), key)
    verb = "has switched to" if before < FORMAT else "was already in"
    said = f"The namespace {settings.namespace} {verb} format {FORMAT}. {acknowledgement(heard)}"
    conclude(as_json, {"format": FORMAT, "changed": before < FORMAT, "acknowledged": heard}, said)
