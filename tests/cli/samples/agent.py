import asyncio

from shop import get_order, refund

import remit


async def main() -> None:
    async with remit.connect() as client, client.task("ticket-4711", agent="support") as run:
        order = await run.step("look-up").call(get_order, order_id="A1")
        await run.step("refund").call(refund, order_id="A1", cents=order.cents)
        await run.complete("refunded")


asyncio.run(main())
