"""The app that Remit runs: one external write to the peers' ledger, with a probe."""

from functools import cache
from pathlib import Path

import aiohttp

import remit
from benchmarks.peers.book import LEDGER

app = remit.App("writes", policy=Path(__file__).with_name("writes.cedar"))


@cache
def _http() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


async def post(book: str, entry: str) -> int:
    async with _http().post(f"{LEDGER}/{book}/keys/{entry}?hold_ms=0") as answer:
        answer.raise_for_status()
        return (await answer.json())["count"]


async def count_of(book: str, entry: str) -> int | None:
    async with _http().get(f"{LEDGER}/{book}/keys/{entry}") as answer:
        return (await answer.json())["count"] or None


@app.external(timeout=10, settle=30)
async def credit(book: str, entry: str, cents: int) -> int:
    return await post(book, entry)


@credit.probe
async def find_credit(book: str, entry: str, cents: int) -> int | None:
    return await count_of(book, entry)
