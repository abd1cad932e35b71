"""The plain write, beside one that also has facts and a limit across sessions."""

from pathlib import Path

from typing_extensions import TypedDict

import remit
from benchmarks.peers import app as plain

app = remit.App("writes", policy=Path(__file__).with_name("checked.cedar"))


class Account(TypedDict):
    is_open: bool


async def credit(book: str, entry: str, cents: int) -> int:
    return await plain.post(book, entry)


async def find(book: str, entry: str, cents: int) -> int | None:
    return await plain.count_of(book, entry)


_DAILY = remit.Limit("credits", 10**12, sum="cents", per="day")
app.external(timeout=10, settle=30)(credit).probe(find)
checked_credit = app.external(name="checked_credit", timeout=10, settle=30, limits=[_DAILY])(credit)
checked_credit.probe(find)


@checked_credit.facts
async def account(book: str, entry: str, cents: int) -> Account:
    return {"is_open": True}
