"""An app for roles in any process. Its receiver is a folder, where each payment adds a line."""

import asyncio
import os
import time
from pathlib import Path

import remit
from remit.connectors import Secret, notify

NAME = "tests.streams.till:app"
NEEDS_A_HUMAN = 1_000_000

app = remit.App("till", policy="till.cedar")
notify(app, Secret("NOTICES"), signing=Secret("WEBHOOK_SECRET"))


def paid():
    return sorted(map(int, Path(os.environ["TILL"], "paid").read_text().split()))


def hold(number):
    """While this file exists, that payment is made but not acknowledged."""
    return Path(os.environ["TILL"], f"hold-{number}")


def _count(number):
    with Path(os.environ["TILL"], "paid").open("a") as file:
        file.write(f"{number}\n")


async def _pay(number):
    _count(number)
    while hold(number).exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return number


@app.external(timeout=60)
async def pay(number: int, wait_s: float = 0, block_s: float = 0) -> int:
    """With no probe, so that any doubt is a failed call."""
    await _pay(number)
    time.sleep(block_s)  # noqa: ASYNC251
    await asyncio.sleep(wait_s)
    return number


@app.external(timeout=60, concurrency=1)
async def pay_in_turn(number: int) -> int:
    return await _pay(number)


@app.external(timeout=3, settle=0)
async def pay_traceably(number: int) -> int:
    return await _pay(number)


@pay_traceably.probe
async def find(number: int) -> int | None:
    return number if number in paid() else None
