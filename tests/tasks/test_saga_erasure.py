from remit.schemas.erasure import Erase
from tests.tasks.support import pay, ticket


async def test_cancelling_a_saga_to_forget_its_subject_takes_nothing_back(app, start):
    @app.tools["refund"].undo
    async def charge_again(order_id: str, cents: int) -> None: ...

    runtime = await start(app)
    async with ticket(runtime, subject="mia") as run:
        await run.undo_on_failure()
        await pay(run, "refund")
    operator = await runtime.client.identity.key("human", "lead")
    await runtime.client.link.ask(operator, "ticket", Erase(run.channel.began.key_id))
    await runtime.client.human("lead").cancel("ticket", "ticket", agent="support")
    await runtime.advance(1)
    (ended,) = runtime.events("ticket", "SagaEnded")
    assert (ended.stuck_at, runtime.events("ticket", "UndoRequested")) == (
        run.step("refund").key,
        [],
    )
