"""One tool for each row of the receiver table, and one that finishes later.

None of them has any code against duplicates.
"""

from datetime import datetime

import remit
from remit.connectors import Http, Secret
from tests.chaos.terms import CALLBACK_TOKEN, SETTLE_S, TIMEOUT_S

app = remit.App("chaos", policy="chaos.cedar")
receiver = Http(Secret("CHAOS_RECEIVER"))
patient = {"timeout": TIMEOUT_S, "settle": SETTLE_S, "attempts": 20}


@app.external(**patient | {"settle": 0})
async def fence(op: remit.Operation, /, write: int, due: datetime) -> int:
    return await receiver.send(op, "POST", "writes", write)


@fence.fence
async def bar_then_find(op: remit.Operation, /, write: int, due: datetime) -> int | None:
    return await receiver.send(op, "POST", "fence")


@app.external(**patient, idempotent=3600)
async def key(op: remit.Operation, /, write: int, due: datetime) -> int:
    return await receiver.send(op, "POST", "writes", write)


@app.external(**patient)
async def lookup(op: remit.Operation, /, write: int, due: datetime) -> int:
    return await receiver.send(op, "POST", "writes", write)


@lookup.probe
async def find(op: remit.Operation, /, write: int, due: datetime) -> int | None:
    return await receiver.get("keys", op.key)


@app.external(**patient)
async def nothing(op: remit.Operation, /, write: int, due: datetime) -> int:
    return await receiver.send(op, "POST", "writes", write)


@app.external(**patient, confirm_within=3600, poll_every=4)
async def later(op: remit.Operation, /, write: int, due: datetime) -> int:
    return await receiver.send(op, "POST", "writes", write)


later.probe(find)


@later.callback(lambda headers, _: headers.get("token") == CALLBACK_TOKEN)
async def from_bank(word: dict) -> remit.Confirm | remit.Bounce:
    key = word["key"]
    return remit.Bounce(key, "closed") if word["bounced"] else remit.Confirm(key, word["write"])


@later.poll
async def ask_bank(
    op: remit.Operation, /, write: int, due: datetime
) -> remit.Confirm | remit.Bounce | None:
    word = await receiver.get("words", op.key)
    return word and await from_bank(word)
