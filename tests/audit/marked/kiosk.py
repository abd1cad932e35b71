"""The app of the marked ledger."""

import remit


def kiosk(paid):
    app = remit.App("kiosk", policy="kiosk.cedar")

    @app.external(version="1", approval_wait=4)
    async def pay(cents: int) -> int:
        paid.append(cents)
        return cents

    @app.external(version="1", once_per="invoice")
    async def settle(invoice: str, cents: int) -> int:
        paid.append(cents)
        return cents

    @app.handler(agent="sweeper")
    async def sweep(run: remit.Run) -> None:
        await run.complete()

    return app
