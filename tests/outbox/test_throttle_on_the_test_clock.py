import asyncio

import remit.testing
from remit.outbox.throttle import TRIP_AFTER
from tests.outbox.rig import open_app


async def submit(it, count):
    async with it.client.task("t", agent="a") as run:
        await asyncio.gather(*(run.step(str(n)).submit("send", n=n) for n in range(count)))


async def test_the_test_clock_ends_a_circuit_breakers_rest(tmp_path):
    app, is_down, sent = open_app(tmp_path), True, []

    @app.external(attempts=50)
    async def send(n: int) -> None:
        if is_down:
            raise remit.Retry("down")
        sent.append(n)

    async with remit.testing.runtime(app) as it:
        submitting = asyncio.create_task(submit(it, TRIP_AFTER))
        while len(it.events("t", "AttemptFailed")) < TRIP_AFTER and not submitting.done():
            await asyncio.wait([submitting], timeout=0.01)
        await it.advance(120)
        assert TRIP_AFTER + 5 <= len(it.events("t", "AttemptFailed")) <= TRIP_AFTER + 10
        is_down = False
        await it.advance(400)
        assert sorted(sent) == list(range(TRIP_AFTER))
        await submitting
