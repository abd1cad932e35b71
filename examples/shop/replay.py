"""`python -m examples.shop.replay`: the recorded retail runs, through all of Remit."""

import asyncio
import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

import remit
from remit.streams.settings import Settings

from .catalogue import BadCatalogue
from .recorded import Corpus, NoCorpus, load_corpus
from .replaying import AS_RECORDED
from .stage import staged
from .tally import AGAIN, PASSES, Tally, tally


@click.command()
@click.option(
    "--corpus",
    "folder",
    envvar="REMIT_CORPUS",
    show_envvar=True,
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that holds tau_retail/ and traces/.",
)
@click.option("--only", type=click.Choice(PASSES), multiple=True, help="Make only these passes.")
@click.option(
    "--shop-url",
    metavar="URL",
    help="Use this running shop, and the `remit dev` in REMIT_HOME, so that the history is kept.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def main(folder: Path, only: tuple[str, ...], shop_url: str | None, as_json: bool) -> None:
    """Replay the recorded runs through Kafka, policy, approvals and the outbox.

    It starts a shop and a Remit of its own, and removes them afterwards. It fails if a store or a
    verdict differs from the benchmark's, or if the second replay reaches the shop with a write.
    """
    try:
        corpus, passes = load_corpus(folder), only or PASSES
        if shop_url:
            tallies = asyncio.run(_tallies(Settings.load(), corpus, shop_url, passes))
        else:
            with staged(("decider", "outbox"), folder) as stage:
                tallies = asyncio.run(_tallies(stage.dev.settings, corpus, stage.shop_url, passes))
    except (BadCatalogue, NoCorpus, remit.RemitError) as error:
        raise click.ClickException(str(error)) from None
    if as_json:
        click.echo(json.dumps({name: asdict(it) for name, it in tallies.items()}, indent=2))
    else:
        _print(tallies)
    if any({it.same_store, it.same_verdict} - {None, it.runs} for it in tallies.values()):
        raise click.ClickException("Some runs did not end as the benchmark says that they do.")
    if {AS_RECORDED, AGAIN} <= tallies.keys() and tallies[AGAIN].shop_received:
        raise click.ClickException("The second replay wrote to the shop.")


async def _tallies(
    settings: Settings, corpus: Corpus, shop_url: str, passes: tuple[str, ...]
) -> dict[str, Tally]:
    console, tallies = Console(stderr=True), {}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        async with remit.connect(settings) as client:
            for name in passes:
                done = partial(bar.advance, bar.add_task(name, total=len(corpus.runs)))
                tallies[name] = await tally(client, corpus, shop_url, name, done)
    return tallies


def _print(tallies: dict[str, Tally]) -> None:
    table = Table("replay", box=None, pad_edge=False)
    for heading in ("calls", "approvals", "denied", "writes received", "writes applied"):
        table.add_column(heading, justify="right")
    for name, it in tallies.items():
        denied = it.denied_reads + it.denied_writes
        counts = (it.calls, it.approvals, denied, it.shop_received, it.shop_applied)
        table.add_row(name, *(f"{count:,}" for count in counts))
    Console().print(table)
    if first := tallies.get(AS_RECORDED):
        click.echo(
            f"\n{first.same_store} of {first.runs} stores end as they do when the shop is called "
            f"directly.\nAll {first.runs} runs claim success. The verifier passes {first.passed}, "
            f"and agrees with the benchmark on {first.same_verdict}."
        )


if __name__ == "__main__":
    main()
