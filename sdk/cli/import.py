import asyncio
import sys
from pathlib import Path

import click

from remit.cli.common import human_verb, print_json, printable
from remit.cli.layout import say
from remit.cli.learning import FILE, count, current_trust
from remit.insight.importing import import_runs
from remit.schemas.errors import RemitError
from remit.streams.client.connection import connect
from remit.streams.kafka.decider_group import has_deciders

_BAD_LINES_SHOWN = 50


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option(
    "--subject-label",
    metavar="LABEL",
    help="The label that says whom each run is about, so that `remit erase` can reach it.",
)
@human_verb
async def command(
    files: tuple[Path, ...], subject_label: str | None, human: str | None, as_json: bool
) -> None:
    """Take in runs recorded as conversations with a model, or as OpenTelemetry spans.

    They are marked as imported, and fire no effect. Importing one again adds nothing. A bad line
    is named, the rest go in, and the exit code is 1. It takes the operator role.
    """
    async with connect() as client:
        if not await asyncio.to_thread(has_deciders, client.settings):
            raise RemitError("No decider is running. Start one with: remit dev APP")
        by = await client.identity.key("human", human)
        trust = await asyncio.to_thread(current_trust, client.settings)
        report = await import_runs(client, by, trust, files, subject_label)
    await asyncio.to_thread(trust.catch_up)
    if as_json:
        print_json(report)
    else:
        for bad in report.bad[:_BAD_LINES_SHOWN]:
            click.echo(printable(bad), err=True)
        left_out = f", {count(len(report.bad), 'bad line')} left out" if report.bad else ""
        say(f"Imported {count(report.added, 'run')}: {report.known:,} already known{left_out}.")
    sys.exit(bool(report.bad))
