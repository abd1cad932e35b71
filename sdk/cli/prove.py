import sys

import click

from remit.apps.prove import wording
from remit.apps.prove.exposure import Exposure
from remit.apps.prove.mistakes import Mistake
from remit.apps.prove.promises import Proof
from remit.apps.prove.replay import Example
from remit.apps.prove.report import Comparison, prove
from remit.cli.common import json_option, load_app, print_json
from remit.cli.layout import say, table

_NOT_KEPT = 3  # the exit code, apart from an error's 1 and a mistaken option's 2


@click.command("prove")
@click.argument("app")
@json_option
def command(app: str, as_json: bool) -> None:
    """Prove what the agents of APP (module:attribute) can do with no human.

    It also checks the app's promises, and exits with 3 unless each is proved. It needs no cluster.
    """
    report = prove(load_app(app))
    if as_json:
        print_json(report)
    else:
        for it in wording.told_in_full(report.exposure):
            say(wording.heading_of(it, report.exposure))
            print_exposure(it)
            click.echo()
        if reads := wording.reads_in(report.exposure):
            say(reads)
            click.echo()
        _print_proofs(report.promises)
        _print_mistakes(report.mistakes)
        say(wording.ASSUMED)
    if any(it.finding != "proved" for it in report.promises):
        sys.exit(_NOT_KEPT)


def print_exposure(it: Exposure) -> None:
    say(wording.fate_of(it), lead="  ")
    for amount in it.amounts:
        rows = (
            (f"{amount.field or 'calls'} {span}", most + f" ({bound.why})" * bool(bound.why))
            for span, most, bound in wording.bounds_of(amount)
        )
        table(rows, indent=2)
        _print_example(amount.day.example or amount.call.example, indent=2)


def _print_proofs(proofs: list[Proof]) -> None:
    if not proofs:
        return
    say("Promises")
    for it in proofs:
        say(it.promise, lead=f"  {it.finding:<10}  ")
        if it.finding != "proved":
            say(wording.proof_of(it), lead=" " * 14)
    click.echo()


def print_comparison(it: Comparison) -> None:
    if it.loosenings is not None:
        say("Of every call that could be made")
        for loosening in it.loosenings:
            say(wording.loosening_of(loosening), lead="  ! ")
        if not it.loosenings:
            say(wording.NO_LOOSER, lead="  ")
        click.echo()
    _print_proofs(it.promises)
    _print_mistakes(it.mistakes)


def _print_mistakes(mistakes: list[Mistake]) -> None:
    if not mistakes:
        return
    say("Likely mistakes")
    for it in mistakes:
        say(it.says, lead="  ! ")
        _print_example(it.example, indent=4)
    click.echo()


def _print_example(it: Example | None, indent: int) -> None:
    if it:
        say(wording.call_of(it), lead=" " * indent + "such as ")
