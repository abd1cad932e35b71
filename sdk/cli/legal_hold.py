import click

from remit.cli.common import json_option, print_json
from remit.cli.layout import moment, say, table
from remit.kernel.partition.ports import wall_clock
from remit.storage.legal_holds import LegalHold, LegalHolds
from remit.streams.checks import blob_store
from remit.streams.settings import Settings


@click.command("legal-hold")
@click.argument("name", required=False)
@click.option("--session", "sessions", multiple=True, help="A name or a pattern. Repeats.")
@click.option("--reason", default="", help="Why, for whoever finds it later.")
@click.option("--release", is_flag=True, help="End the hold called NAME.")
@json_option
def command(
    name: str | None, sessions: tuple[str, ...], reason: str, release: bool, as_json: bool
) -> None:
    """Place a legal hold called NAME, which stops retention from deleting history. Or list them.

    It covers every session, unless --session names some.
    """
    if (name is None and (release or sessions or reason)) or (release and (sessions or reason)):
        raise click.UsageError("Give a NAME, with either --release or --session and --reason.")
    if not all(map(str.strip, sessions)):  # as from a shell variable that is not set
        raise click.UsageError("--session is empty, so the hold would cover nothing.")
    settings = Settings.load()
    blob_store.prove(settings)  # a hold in some other store would stop nothing
    holds = LegalHolds(settings.vault().blobs, settings.namespace)
    if name is not None and release:
        holds.release(name, wall_clock())
    elif name is not None:
        holds.place(LegalHold(name, sessions or ("*",), reason, wall_clock()))
    if as_json:
        print_json(holds.all())
    elif found := holds.all():
        table([("Hold", "Placed", "Released", "Sessions", "Reason"), *map(_cells, found)])
    else:
        say("There is no legal hold.")


def _cells(hold: LegalHold) -> tuple[str, ...]:
    released = moment(hold.released_ms) if hold.released_ms else "no"
    return hold.name, moment(hold.placed_ms), released, " ".join(hold.sessions), hold.reason
