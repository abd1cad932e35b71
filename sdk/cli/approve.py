import signal
import sys
from collections.abc import Sequence

import click
import msgspec

from remit.cli import finding
from remit.cli.cards import print_card, report_answer
from remit.cli.common import human_verb
from remit.cli.inbox import add_precedents
from remit.cli.layout import literal, say
from remit.cli.timeline import SHORT_KEY
from remit.policy.contracts.edits import notation_of, read_as
from remit.policy.contracts.json_schema import Reading
from remit.schemas.errors import Refusal, RemitError, require
from remit.schemas.forecasts import CallForecast
from remit.schemas.hashing import Json
from remit.streams.client.connection import connect
from remit.streams.settings import Settings


@click.command("approve")
@click.argument("key")
@click.option("--set", "edits", multiple=True, metavar="NAME=VALUE", help="Change an argument.")
@click.option("--binding", help="Approve unasked, if it is still what this binding stood for.")
@click.option("--role", help="The role to fill, if you hold several that it needs.")
@human_verb
async def command(
    key: str,
    edits: tuple[str, ...],
    binding: str | None,
    role: str | None,
    human: str | None,
    as_json: bool,
) -> None:
    """Approve the pending operation whose key begins KEY.

    On a terminal it shows the operation and asks. Elsewhere it needs the --binding that `inbox`
    or `show` gave. Either way, an operation that has changed since is not approved.
    """
    async with finding.current_views() as views, connect(views.settings) as client:
        op = await finding.operation(views, key)
        require(op.status == "pending", Refusal.NOT_PENDING, f"it is {op.status}")
        shown, args = await views.plain(op), None
        control = await client.governor.control()
        tool = control.versions[op.tool_version]
        shown["args"] = tool.completed(shown["args"])
        if edits:
            args = _edited(shown["args"], tool.reading, edits)
        if binding is None:
            _confirm(shown, args, as_json, views.settings)
        else:
            require(binding.strip() == op.binding, Refusal.CHANGED_SINCE_SHOWN)
        seen = shown.get("forecast") if control.has_switched else None
        forecast = msgspec.convert(seen, CallForecast) if seen else None
        await client.human(human).approve(
            op.session, op.key, op.binding, role=role, args=args, forecast=forecast
        )
        await report_answer(views, op, "Approved.", as_json)


def _edited(args: Json, reading: Reading, edits: Sequence[str]) -> Json:
    if not isinstance(args, dict):
        raise RemitError("Its arguments have been erased, so they cannot be edited.")
    edited, names = dict(args), args | reading.members
    for edit in edits:
        name, has_value, text = edit.partition("=")
        if not has_value or name not in names:
            raise RemitError(f"--set takes NAME=VALUE, not {edit!r}. Names: {', '.join(names)}.")
        notation = notation_of(reading.members.get(name, reading.other_members), args.get(name))
        edited[name] = read_as(name, notation, text)
    return edited


def _confirm(shown: Json, args: Json, as_json: bool, settings: Settings) -> None:
    if as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        key = shown["key"][:SHORT_KEY]
        raise RemitError(
            "Nothing was approved: with no terminal to ask on, it needs the binding of what you "
            f"saw.\nRead it with `remit show {key}`, then repeat this with --binding BINDING."
        )
    add_precedents([shown], settings)
    print_card(shown, with_next_step=False, history=shown)
    for name, value in (args or {}).items():
        if name not in shown["args"] or literal(value) != literal(shown["args"][name]):
            say(
                f"{name}: {literal(shown['args'].get(name))} -> {literal(value)}",
                lead="  change    ",
            )
    # The event loop's own handler would leave Ctrl-C unheard until a line was entered.
    loops_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        click.confirm("Approve it?", abort=True)
    finally:
        signal.signal(signal.SIGINT, loops_handler)
