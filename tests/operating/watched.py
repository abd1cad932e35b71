"""An app to watch from outside: its receiver is the HTTP server at RECEIVER."""

import time

import remit
from remit.connectors import Http, Secret
from tests.connectors.support import PERMIT
from tests.domain.wallet import Deposited, Wallet, add_wallet

NAME = "tests.operating.watched:app"

app = remit.App("watched", policy=PERMIT)
receiver = Http(Secret("RECEIVER"))
wallet = add_wallet(app)


@app.external(timeout=30)
async def send(op: remit.Operation, /, text: str) -> dict:
    if text.startswith("bug"):
        raise ValueError(text)
    return await receiver.send(op, "POST", "notes", json={"text": text})


@wallet.command
def spin(state: Wallet) -> list[Deposited]:
    while True:
        try:
            time.sleep(0.001)
        except Exception:
            continue


@wallet.command
def block(state: Wallet, on: str) -> list[Deposited]:
    with open(on) as pipe:  # noqa: PTH123
        return [Deposited(cents=len(pipe.read()))]
