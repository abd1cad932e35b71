"""Never run. Under --strict an ignore that silences nothing is itself an error."""

from typing import assert_type

from shop import Order, Refund, get_order, refund

import remit


async def awaited(run: remit.Run) -> None:
    assert_type(await run.step("a").call(get_order, order_id="A1"), Order)
    await run.step("a").call(refund, order_id="A1", cents="50")  # type: ignore[call-overload]


def blocking(client: remit.BlockingClient) -> None:
    with client.task("ticket", agent="support") as run:
        assert_type(run.step("a").call(refund, order_id="A1", cents=50), Refund)
        assert_type(run.record("reply", lambda: 7), int)
        run.step("a").call(refund, order_id="A1", cents="50")  # type: ignore[call-overload]
        run.compleet()  # type: ignore[attr-defined]
    assert_type(client.human().undo("ticket", "key"), str)
    client.human().reject("ticket", "key")  # type: ignore[call-arg]
    assert_type(client.human().dismiss("ticket", "key"), None)
    client.task("ticket", agnet="support")  # type: ignore[call-arg]
