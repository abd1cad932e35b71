from datetime import UTC, datetime, timedelta

import pytest

from remit.streams import log
from tests.audit.verbs import cli
from tests.cluster import eventually, running

NEW_YEAR = "0 0 1 1 *"


async def test_an_operator_assigns_lists_and_ends_duties(app, bank, settings):
    @app.handler(agent="support")
    async def pay(run):
        await run.step("pay").call("refund", order_id="A1", cents=run.input["cents"])
        await run.complete()

    async def assign(name, *more, cents=5, code=0):
        terms = ["--agent", "agent:support", "--input", f'{{"cents": {cents}}}']
        return await cli(settings, "assign", name, *terms, *more, code=code)

    async def listed():
        return [
            (it["name"], it["due_ms"]) for it in await cli(settings, "assign", "--list", "--json")
        ]

    year = datetime.now(UTC).year
    new_year = datetime(year + 1, 1, 1, tzinfo=UTC)
    later = new_year + timedelta(days=1)
    async with running(app, settings):
        await assign("capped", "--steps", 0, cents=4)
        assert "Assigned now to agent:support" in await assign("now", "--subject", "pat")
        await eventually(lambda: bank.amounts == [5])
        await assign("later", "--at", later.isoformat(), "--session", "pat", "--subject", "pat")
        yearly = await assign("yearly", "--schedule", NEW_YEAR, "--json")
        assert yearly["due_ms"] == new_year.timestamp() * 1000
        assert await listed() == [("yearly", yearly["due_ms"]), ("later", later.timestamp() * 1000)]
        assert NEW_YEAR in await cli(settings, "assign", "--list")
        assert "five cron fields" in await assign("typo", "--schedule", "mondays", code=1)

        await cli(settings, "unassign", "yearly", "--agent", "support")
        await cli(settings, "erase", "pat")
        assert await listed() == []
        again = await cli(settings, "unassign", "yearly", "--agent", "support", code=1)
        assert "no assignment yearly" in again
    assert bank.amounts == [5]
    assert "remit.Unassign" not in {each.command_type for each in log.history(settings, "now")}


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("rent", "--agent"),
        ("rent --agent a --list", "--list alone"),
        ("rent --agent a --at 01/02/2030", "2030-01-07T09:00"),
        ("rent --agent a --at 2020-01-07T09:00Z", "has passed"),
        ("rent --agent a --input {cents:5}", "write JSON"),
    ],
)
async def test_a_mistyped_assignment_is_explained(settings, words, advice):
    assert advice in await cli(settings, "assign", *words.split(), code=2)
