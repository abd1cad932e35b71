import asyncio
import logging
import secrets
import shutil
import tempfile
from pathlib import Path

import click
from rich.console import Console

from tests.chaos.run import run
from tests.chaos.terms import ROUTES


@click.command()
@click.option("--route", type=click.Choice(list(ROUTES)), default="both", show_default=True)
@click.option("--seed", type=int, default=lambda: secrets.randbelow(10**6), help="Default: random.")
@click.option("--writes", type=click.IntRange(min=1), default=10_000, show_default=True)
@click.option("--rounds", type=click.IntRange(min=1), default=10, help="Faults of each kind.")
@click.option("--keep", is_flag=True, help="Keep the logs even if all holds.")
def main(keep, **plan):
    """Break a real Remit in every way while it writes, and count at the receiver."""
    folder = Path(tempfile.mkdtemp(prefix="remit-chaos-"))
    logging.basicConfig(filename=folder / "harness.log")
    click.echo(f"Seed {plan['seed']}. Logs are in {folder}, and stay there if the run fails.")
    result = asyncio.run(run(folder, **plan, say=click.echo))
    for table in result.tables():
        Console().print("", table)
    for ending in result.mishaps:
        click.echo(f"\n{ending}")
    click.echo(
        f"\n{'Held' if result.has_held else 'FAILED'}: seed {plan['seed']}, route {plan['route']}, "
        f"{result.took_s:.0f} s, "
        f"{result.unfinished_tasks} tasks unfinished, {len(result.mishaps)} mishaps, "
        f"views {'healed' if result.views_healed else 'behind'}."
    )
    if not result.has_held:
        raise SystemExit(1)
    if not keep:
        shutil.rmtree(folder)


main()
