"""An app for verbs to act on. Its receiver is a file that counts and never deduplicates."""

import json
import os
from pathlib import Path

import remit

app = remit.App("desk", policy=os.environ.get("DESK_POLICY", "desk.cedar"))


def write(op, effect, cents):
    with Path(os.environ["DESK_LEDGER"]).open("a") as ledger:
        print(json.dumps([op.session, effect, cents]), file=ledger)


@app.external(timeout=30, settle=0)
async def pay(op: remit.Operation, /, cents: int, memo: str = "") -> int:
    write(op, "paid", cents)
    return cents


@pay.undo
async def take_back(op: remit.Operation, /, cents: int, memo: str = "") -> None:
    if memo == "final":
        raise remit.Refused("the money is gone")
    write(op, "taken back", cents)


@app.external(timeout=2, settle=0)
async def mail(op: remit.Operation, /) -> str | None:
    """The first attempt is lost on the way, and nothing can tell."""
    if op.attempt == 1:
        raise ConnectionResetError
    write(op, "mailed", 0)
    return "sent"
