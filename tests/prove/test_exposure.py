import json
import re
import subprocess
import sys
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from msgspec.structs import replace
from pydantic import BaseModel, Field, SecretStr

import remit
import remit.testing
from remit.apps.prove import solver
from remit.apps.prove.exposure import exposures
from tests.cluster import ROOT
from tests.prove.support import SMALL, SUPERVISED, alone_when, desk, forbid_when, prover_of

Dollars = Annotated[Decimal, remit.Currency("USD")]
DAY = 86_400


def figures(app, agent=None):
    [row] = (it for it in remit.prove(app).exposure if it.agent == agent)
    if row.alone != "yes":
        return row.alone
    bounds = row.amounts[0].call, row.amounts[0].task, row.amounts[0].day
    return tuple(it.finding if it.most is None else it.most for it in bounds)


def run(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)


def test_the_readmes_first_app_is_unbounded_in_a_day_until_it_has_a_limit(tmp_path):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[::-1])
    (tmp_path / "shop.py").write_text(blocks["python"])
    (tmp_path / "shop.cedar").write_text(blocks["cedar"])
    manual = (ROOT / "docs/proofs.md").read_text()
    said = run(tmp_path, "-m", "remit", "prove", "shop").stdout
    assert "cents in a call  at most 5,000 cents" in said and "cents in a day   unbounded" in said
    assert said in manual

    limit = 'limits=[remit.Limit("daily", 100_000, sum="cents", per="day")]'
    assert limit in manual
    (tmp_path / "capped.py").write_text(blocks["python"].replace("timeout=10", limit))
    report = json.loads(run(tmp_path, "-m", "remit", "prove", "capped", "--json").stdout)
    assert report["exposure"][0]["amounts"][0]["day"]["most"] == 100_000
    assert report["mistakes"] == []


def limited(maximum=20_000, sum="cents", **terms):
    return {"limits": [remit.Limit("cap", maximum, sum=sum, **terms)]}


ORDERS = SMALL + forbid_when('!["a", "b", "c"].contains(context.args.order_id)')
PAID = {"past": [remit.Past("paid", of="refund", sum="cents", within=DAY)]}
UNBOUNDED = "unbounded"


@pytest.mark.parametrize(
    ("policy", "options", "expected"),
    [
        (SUPERVISED, {}, "never"),
        (SMALL.replace("@unattended", ""), {}, "never"),
        (alone_when("true"), {}, (UNBOUNDED,) * 3),
        (alone_when("context.args.cents * 3 < 1000"), {}, (333, UNBOUNDED, UNBOUNDED)),
        (alone_when("true"), {"kind": Annotated[int, Field(le=70)]}, (70, UNBOUNDED, UNBOUNDED)),
        (alone_when("true"), {"kind": Literal[5, 9]}, (9, UNBOUNDED, UNBOUNDED)),
        (alone_when("true"), limited(per="day"), (20_000, UNBOUNDED, 20_000)),
        (SMALL, limited(), (5000, 20_000, 20_000)),
        (SMALL, limited(per="hour"), (5000, UNBOUNDED, 24 * 20_000)),
        (SMALL, limited(per="hour") | {"time_zone": "Europe/Paris"}, (5000, UNBOUNDED, 500_000)),
        (SMALL, limited(per="week", time_zone="Asia/Tokyo"), (5000, UNBOUNDED, 40_000)),
        (SMALL, limited(window=10 * 3600), (5000, UNBOUNDED, 60_000)),
        (SMALL, limited(3, None, per="day"), (5000, UNBOUNDED, 15_000)),
        (SMALL, limited(per="day", by="order_id"), (5000, UNBOUNDED, UNBOUNDED)),
        (ORDERS, limited(per="day", by="order_id"), (5000, UNBOUNDED, 60_000)),
        (ORDERS, {"once_per": "order_id"}, (5000, 15_000, 15_000)),
        (
            alone_when("context.spent + context.cost <= 900"),
            {"cost": "cents"},
            (900, 900, UNBOUNDED),
        ),
        (alone_when("context.past.paid.sum_with_this <= 800"), PAID, (800, "not proved", 800)),
        (SMALL + forbid_when("context.past.paid.count > 1"), PAID, (5000, "not proved", 10_000)),
        (
            alone_when('context.args.cents.lessThan(decimal("10.00"))'),
            {"kind": Dollars} | limited(Decimal("99.50"), per="day"),
            (999, UNBOUNDED, 9950),
        ),
        (alone_when('ip("10.0.0.1").isLoopback()'), {}, "not proved"),
    ],
)
def test_the_most_in_a_call_a_task_and_a_day(tmp_path, policy, options, expected):
    assert figures(desk(tmp_path, policy, **options)) == expected


def test_each_agent_that_a_rule_or_a_budget_names_has_figures_of_its_own(tmp_path):
    senior = alone_when('principal == Agent::"senior" && context.args.cents <= 9000', "senior")
    app = desk(tmp_path, SMALL + senior, cost="cents")
    app.cap(remit.Budget(steps=4))
    app.cap(remit.Budget(money=700), agent="junior")
    assert figures(app) == (5000, 20_000, UNBOUNDED)
    assert figures(app, "senior") == (9000, 36_000, UNBOUNDED)
    assert figures(app, "junior") == (5000, 700, UNBOUNDED)


async def test_an_agent_that_splits_payments_over_sessions_reaches_the_days_bound_and_no_more(
    tmp_path,
):
    app = desk(tmp_path, ORDERS, **limited(10_000, by="order_id"))
    [amount] = remit.prove(app).exposure[0].amounts
    async with remit.testing.runtime(app) as runtime:
        for number, order in enumerate("abcd" * 3):
            async with runtime.client.task(f"s{number}", agent="any") as task:
                args = amount.call.example.args | {"order_id": order}
                await task.step("it").submit("refund", **args)
        await runtime.advance()
    assert sum(app.paid) == amount.day.most == 30_000


def test_an_example_fits_the_fields_that_no_rule_reads(tmp_path):
    class Line(BaseModel):
        sku: Annotated[str, Field(pattern=r"^[A-Z]{3}-\d{4}$")]
        count: Annotated[int, Field(gt=10)]
        unit: Literal["kg", "l"]
        token: SecretStr

    kind = Annotated[list[Line], Field(min_length=2)]
    [row] = remit.prove(desk(tmp_path, alone_when("true"), kind)).exposure
    assert [Line(**it).count for it in row.example.args["cents"]] == [11, 11]


def test_an_example_takes_the_branch_of_a_union_that_policy_lets_go(tmp_path):
    class Card(BaseModel):
        kind: Literal["card"]
        number: str

    class Bank(BaseModel):
        kind: Literal["bank"]
        iban: str

    app = desk(tmp_path, alone_when('context.args.cents.kind == "bank"'), Card | Bank)
    assert remit.prove(app).exposure[0].example.args["cents"] == {"kind": "bank", "iban": "example"}


def test_a_question_that_the_solver_gives_up_on_is_not_proved(tmp_path, monkeypatch):
    monkeypatch.setattr(solver, "MAX_WORK", 1)
    assert figures(desk(tmp_path, SUPERVISED)) == "not proved"


def test_a_bound_that_the_schemas_draft_ignores_bounds_nothing(tmp_path):
    applied = desk(tmp_path, alone_when("true")).manifest()
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": {"whole": {"type": "integer"}},
        "properties": {"cents": {"$ref": "#/definitions/whole", "maximum": 5}},
    }
    tool = replace(applied.tools[0], args_schema=json.dumps(schema))
    [row] = exposures(prover_of(replace(applied, tools=(tool,))))
    assert row.amounts[0].call.finding == UNBOUNDED
