"""The loop says how sure it is of each write, and records what it decided and from what."""

import pytest
from pydantic import SecretStr

import remit
from remit.agents.loop import Loop
from remit.insight.provenance import why
from tests.agents.desk import GOAL, Script, call, crash, history
from tests.agents.test_loop import work
from tests.tasks.support import TICKET, stopped_by


def refund(**confidence):
    return call("refund", order_id="A1", cents=5, **confidence)


def derived(runtime):
    artifacts = runtime.events("ticket", "ArtifactRecorded")
    return [runtime.open(it.body) for it in artifacts if it.kind == "derived"]


async def test_a_sure_write_goes_with_its_confidence_and_only_writes_are_asked(start, app, bank):
    app.cap(remit.Budget(confidence=0.7))
    runtime = await start(app)
    model = Script(call("get_order", order_id="A1"), refund(remit_confidence=0.9), "Done.")
    assert await work(runtime, Loop(model)) and bank.amounts == [5]
    assert [it.confidence for it in runtime.events("ticket", "Proposed")] == [None, 0.9]
    asked = {name for name, it in model.schemas.items() if "remit_confidence" in str(it)}
    assert asked == {"refund", "transfer"}


@pytest.mark.parametrize("stated", [0.4, None, "high", True, 90])
async def test_an_unsure_or_unstated_write_waits_for_a_human(start, app, bank, stated):
    app.cap(remit.Budget(confidence=0.7))
    said = {} if stated is None else {"remit_confidence": stated}
    runtime, loop = await start(app), Loop(Script(refund(**said), "Done."))
    with stopped_by("confidence"):
        await work(runtime, loop)
    assert bank.paid == []
    await runtime.client.human().extend(**TICKET)
    assert await work(runtime, loop) and bank.amounts == [5]


async def test_a_write_rests_on_one_decision_that_keeps_the_model_that_made_it(start, app):
    runtime, look = await start(app), call("get_order", order_id="A1")
    with pytest.raises(ConnectionError):
        await work(runtime, Loop(Script(look, refund(remit_confidence=1), crash, name="first")))
    await work(runtime, Loop(Script("Done.", name="second"), instructions="Be kind."), GOAL)

    write, answer = derived(runtime)
    args = {"order_id": "A1", "cents": 5}
    assert write["decided"] == {"call": "refund", "args": args, "confidence": 1}
    assert (write["model"], answer["model"]) == ("function:first", "function:second")
    assert answer["decided"] == {"answer": "Done."} and answer["prompt"] != write["prompt"]
    looked, paid = (it.key for it in runtime.events("ticket", "Proposed"))
    edges = why(history(runtime), paid, runtime.client.vault).edges
    [decision] = runtime.events("ticket", "Cited")[-1].rests_on
    assert (decision, "rests on", looked) in {(it.source, it.relation, it.target) for it in edges}


async def test_a_decision_shows_no_secret_argument(start, app):
    @app.external
    async def sign_in(password: SecretStr) -> None: ...

    runtime = await start(app)
    await work(runtime, Loop(Script(call("sign_in", password="hunter2"), "Done.")))
    assert derived(runtime)[0]["decided"]["call"] == "sign_in"
    assert "hunter2" not in str(derived(runtime))


async def test_giving_up_ends_the_task_and_the_reply_however_often_it_is_run(start, app, bank):
    reply = [call("remit_give_up", reason="No stock."), refund()]
    runtime, loop = await start(app), Loop(Script(reply), undo_on_failure=True)
    for _ in range(2):
        result = await work(runtime, loop)
        assert not result and result.answer == "No stock."
    assert len(runtime.events("ticket", "TaskEnded")) == 1 and bank.paid == []


async def test_only_a_saga_may_give_up(start, app):
    model = Script(call("remit_give_up", reason="No stock."), "Done.")
    assert await work(await start(app), Loop(model)) and "no such tool" in model.heard[-1]
