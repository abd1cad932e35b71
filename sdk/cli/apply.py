import asyncio

import click

from remit.cli.changing import accept_loss_option, acknowledged, acknowledgement
from remit.cli.common import human_verb, load_app, print_json
from remit.cli.layout import say
from remit.cli.plan import plan_for, plan_json, print_plan
from remit.schemas.errors import RemitError
from remit.streams.checks.brokers import begin_namespace
from remit.streams.client.connection import connect
from remit.streams.settings import Settings


@click.command("apply")
@click.argument("app")
@accept_loss_option
@human_verb
async def command(app: str, accepted: tuple[str, ...], human: str | None, as_json: bool) -> None:
    """Put the tools and policy of APP (module:attribute) in force.

    It takes the key of a human with the admin role, and creates the topics if they are missing.
    If deciders are running, it returns when every partition obeys. It refuses a change that would
    forget or strand something: see `remit plan`.
    """
    loaded, settings = load_app(app), Settings.load()
    planned, losses = await plan_for(loaded, settings)
    if not (settings.key or settings.dev):
        raise RemitError(
            "Only a human applies an app. Set REMIT_KEY to the output of:\n"
            "  remit key human:NAME --role admin"
        )
    await asyncio.to_thread(begin_namespace, settings)
    async with connect(settings) as client:
        admin = client.human(human)
        heard = await acknowledged(settings, admin.apply, loaded, accept_losses=accepted)
    if as_json:
        print_json(plan_json(planned, losses) | {"acknowledged": heard})
        return
    print_plan(planned, losses)
    if not planned.is_empty:
        say(f"Applied {planned.app}. {acknowledgement(heard)}")
