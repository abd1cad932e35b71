"""Remit's side of the workload: sessions of five writes in a row. Prints one line of JSON."""

import json

import click
import uvloop

import remit
from benchmarks.peers.app import credit
from benchmarks.peers.book import WRITES, measure
from benchmarks.peers.checked_app import checked_credit


async def drive(tool, **load):
    async with remit.connect() as client:

        async def session(book, name):
            async with client.task(name, agent="clerk") as run:
                for n in range(WRITES):
                    await run.step(f"credit-{n}").call(tool, book.name, f"{name}.{n}", 100 + n)
                    await book.pause_after(f"{name}.{n}")

        return await measure(session, **load)


@click.command()
@click.option("--lanes", default=1, help="Sessions in flight.")
@click.option("--rate", default=0, help="Offer this many writes a second instead.")
@click.option("--seconds", default=6.0)
@click.option("--pause", "pause_s", default=0.0, help="Seconds between a session's writes.")
@click.option("--checked", is_flag=True, help="Call the tool that has facts and a limit.")
def main(checked, **load):
    print(json.dumps(uvloop.run(drive(checked_credit if checked else credit, **load))))


if __name__ == "__main__":
    main()
