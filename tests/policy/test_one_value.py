"""Policy, limits, the fingerprint, the approver and the tool all get one value."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    field_serializer,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

import remit
from remit.schemas.errors import RefusalError, RemitError
from tests.policy.desk import ALLOW_ALL, HOLD_ALL, PAY, Desk, Lower, forbidding


@pytest.fixture
def desk(tmp_path):
    return lambda *args, **options: Desk(tmp_path, *args, **options)


class Tip(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)
    extra_cents: int = 0


async def test_a_field_is_judged_under_whichever_name_it_is_sent(desk):
    async with desk(Tip, forbidding("context.args.it.extraCents > 500")).open() as it:
        assert (await it.pay({"extra_cents": 90_000})).rule == "no"
        assert (await it.pay({"extra_cents": 100})).edited is None
    assert it.paid == [Tip(extra_cents=100)]


async def test_an_app_applied_without_hints_is_judged_again_before_its_tool_runs(desk):
    it = desk(Tip, forbidding("context.args.it.extraCents > 500"), once_per="it")
    it.tool.arguments.hinted_schema = it.tool.arguments.schema
    async with it.open():
        assert (await it.pay({"extra_cents": 90_000})).rule == "no"
        assert isinstance(await it.pay({"extra_cents": 100}), remit.Done)
        assert (await it.pay({"extraCents": 100})).rule == "limit:pay-once-per-it"
    assert it.paid == [Tip(extra_cents=100)]


class Invoice(BaseModel):
    number: str
    lines: list[str] = Field(default_factory=list)
    note: str | None = None
    net: bool = True


SPELLINGS = [
    (Decimal, "999.50", 999.5),
    (Decimal, "100", "1e2"),
    (float, 1, 1.0),
    (set[int], [8, 1], [1, 8]),
    (Invoice, {"number": "1"}, {"number": "1", "lines": [], "note": None, "net": True}),
    (Invoice, {"number": "1", "undeclared": 1}, {"number": "1"}),
    (Lower, "INV-1", "inv-1"),
    (UUID, "0B9FA1DE5C1E4F6A9D357A1C2F0E8B44", "0b9fa1de-5c1e-4f6a-9d35-7a1c2f0e8b44"),
]


@pytest.mark.parametrize(("kind", "first", "second"), SPELLINGS)
async def test_two_spellings_are_one_step_and_one_share_of_a_limit(desk, kind, first, second):
    async with desk(kind, once_per="it").open() as it:
        await it.pay(first, "step")
        assert (await it.pay(first, "step")).skipped and (await it.pay(second, "step")).skipped
        assert (await it.pay(second)).rule == "limit:pay-once-per-it"
    assert len(it.paid) == 1


@pytest.mark.parametrize(("kind", "first", "second"), SPELLINGS)
async def test_another_spelling_is_a_repeat(desk, kind, first, second):
    async with desk(kind, forbidding("context.repeats > 0")).open() as it:
        await it.pay(second)
        assert (await it.pay(first)).rule == "no"


class Slot(BaseModel):
    starts: set[datetime]


NOON, ELSEWHERE = "2027-01-15T12:00:00.5Z", "2027-01-16T01:00:00.500+13:00"


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        (datetime, NOON, ELSEWHERE),
        (datetime | None, ELSEWHERE, "2027-01-15T07:00:00.5-05:00"),
        (
            Slot,
            {"starts": [ELSEWHERE, "2027-01-15T13:00:00Z"]},
            {"starts": [NOON, "2027-01-15T13:00:00Z"]},
        ),
    ],
)
async def test_one_moment_in_two_zones_is_one_share_of_a_limit(desk, kind, first, second):
    async with desk(kind, once_per="it").open() as it:
        await it.pay(first)
        assert (await it.pay(second)).rule == "limit:pay-once-per-it"
    assert len(it.paid) == 1


async def test_a_time_keeps_its_zone_and_the_share_that_it_had_under_that(desk, monkeypatch):
    async with desk(datetime, once_per="it").open() as it:
        with monkeypatch.context() as earlier:
            earlier.setattr("remit.policy.contracts.normal_form._in_utc", lambda text: text)
            await it.pay(ELSEWHERE)
        assert (await it.pay(ELSEWHERE)).rule == "limit:pay-once-per-it"
        await it.pay("0001-01-01T00:00:00+13:00")  # too early to have a form in UTC
    assert [each.strftime("%z") for each in it.paid] == ["+1300"] * 2


class Card(BaseModel):
    number: SecretStr
    replaces: "Card | None" = None


@pytest.mark.parametrize("kind", [SecretStr, SecretStr | None, list[Card]])
def test_a_limit_cannot_count_by_a_secret(desk, kind):
    for options in {"once_per": "it"}, {"limits": [remit.Limit("daily", 1, by="it")]}:
        with pytest.raises(RemitError, match="cannot count by it, which holds a secret"):
            desk(kind, **options).app.manifest()


class Order(BaseModel):
    env: Lower
    reference: UUID = Field(default_factory=uuid4)


async def test_the_approver_sees_what_the_tool_gets_and_is_asked_once(desk):
    async with desk(Order, HOLD_ALL).open() as it:
        await it.pay({"env": "PROD"}, "step")
        shown = it.card()["it"]
        await it.approve()
        assert (await it.pay({"env": "PROD"}, "step")).skipped
    assert [each.model_dump(mode="json") for each in it.paid] == [shown]
    assert shown["env"] == "prod"


async def test_an_edit_is_judged_as_the_tool_reads_it(desk):
    policy = f'{HOLD_ALL} @id("no") forbid {PAY} when {{ context.args.it == "prod" }};'
    async with desk(Lower, policy).open() as it:
        await it.pay("dev", "step")
        await it.approve(it="PROD")
        [item] = it.runtime.inbox()
        assert it.runtime.open(item.operation.edit_refusal) == "Rule no forbids the edit."
        assert it.card() == {"it": "dev"}
    assert not it.paid


async def test_an_edit_that_needs_no_respelling_is_approved_once(desk):
    async with desk(Lower, HOLD_ALL).open() as it:
        await it.pay("DEV")
        await it.approve(it="test")
    assert it.paid == ["test"]


async def test_a_release_may_add_a_validator_while_a_respelt_call_waits(desk):
    async with desk(Lower, HOLD_ALL).open() as it:
        await it.pay(" DEV ", "step")
        release = desk(Annotated[Lower, AfterValidator(str.strip)], HOLD_ALL)
        await it.runtime.restart(release.app)
        await it.approve()
        assert (it.card(), release.paid) == ({"it": "dev"}, [])
        await it.approve()
    assert release.paid == ["dev"]


async def test_the_log_shows_an_omitted_argument(desk):
    it = desk(int, HOLD_ALL)

    @it.app.external
    async def close(account: str, notify: bool = True) -> None: ...

    async with it.open():
        await it.run.step("close").submit(close, "a")
        assert it.card() == {"account": "a", "notify": True}


class Patch(BaseModel):
    name: Lower | None = None
    phone: str | None = None
    rank: int = 0
    tags: list[str] = Field(default_factory=list)


async def test_a_model_still_knows_which_fields_were_given(desk):
    async with desk(Patch).open() as it:
        await it.pay({"name": "MIA", "phone": None})
    assert it.paid[0].model_dump(exclude_unset=True) == {"name": "mia", "phone": None}


class Masked(BaseModel):
    iban: Lower
    token: SecretStr

    @field_serializer("iban")
    def _mask(self, _: str) -> str:
        return "****"


async def test_a_serializer_hides_nothing_from_policy_and_a_secret_stays_hidden(desk):
    async with desk(Masked, HOLD_ALL).open() as it:
        await it.pay({"iban": "NZ01", "token": "hunter2"})
        shown = it.card()["it"]
        await it.approve()
    assert shown["iban"] == "nz01" and shown["token"].startswith("remit-secret:")
    assert (it.paid[0].iban, it.paid[0].token.get_secret_value()) == ("nz01", "hunter2")


async def test_a_value_that_cannot_be_shown_to_policy_is_never_used(desk):
    async with desk(Annotated[int, AfterValidator(lambda dollars: dollars * 100)]).open() as it:
        assert "Convert it in the tool's body" in (await it.pay(5)).reason
    assert not it.paid


class Odd(BaseModel):
    most: float = float("inf")
    marker: object = object()
    numbers: Iterable[int]


@pytest.mark.filterwarnings("ignore:Default value")
async def test_a_default_with_no_json_form_is_no_obstacle(desk):
    async with desk(Odd).open() as it:
        await it.pay({"numbers": [1, 2]})
    assert (it.paid[0].most, list(it.paid[0].numbers)) == (float("inf"), [1, 2])


@pytest.mark.parametrize(
    ("kind", "condition"),
    [
        (str | list[str], 'context.args.it == "prod"'),
        (str | list[str], 'context.args.it.contains("prod")'),
        (float | str, 'context.args.it == "auto"'),
        (Decimal, 'context.args.it == "999.50"'),
    ],
)
async def test_a_comparison_that_could_never_match_is_refused(desk, kind, condition):
    with pytest.raises(RefusalError, match="invalid_policy: line 1: for policy `no`"):
        async with desk(kind, forbidding(condition)).open():
            pass


@pytest.mark.parametrize(
    ("test", "amount", "is_paid"),
    [
        ('lessThanOrEqual(decimal("500.0"))', "500.00001", False),
        ('lessThanOrEqual(decimal("500.0"))', "499.99999", True),
        ('lessThan(decimal("500.0"))', "499.99999", True),
        ('greaterThan(decimal("0.0"))', "-0.00001", False),
        ('greaterThan(decimal("0.0"))', "1e-30", True),
        ('greaterThan(decimal("0.0"))', "1e30", True),
        ('lessThan(decimal("922337203685477.5807"))', "1e30", False),
        ('lessThan(decimal("500.0"))', "1e999999999", False),
    ],
)
async def test_a_decimal_is_never_rounded_into_a_permit(desk, test, amount, is_paid):
    policy = f"@unattended permit {PAY} when {{ context.args.it.{test} }};"
    async with desk(Decimal, policy).open() as it:
        await it.pay(amount)
    assert it.paid == [Decimal(amount)] * is_paid


async def test_a_number_between_two_of_the_policys_is_not_guessed_at(desk):
    above, below = 'greaterThan(decimal("1.0001"))', 'lessThan(decimal("1.0002"))'
    policy = forbidding(f"context.args.it.{above} && context.args.it.{below}")
    async with desk(Decimal, policy).open() as it:
        assert (await it.pay("1.00015")).rule == "evaluation-error"


class Reading(BaseModel):
    at: float
    cents: int


async def test_a_number_that_no_rule_reads_denies_nothing(desk):
    async with desk(Reading, forbidding("context.args.it.cents > 5")).open() as it:
        await it.pay({"at": 1767225600000000, "cents": 5})
    assert it.paid == [Reading(at=1767225600000000, cents=5)]


class Account(TypedDict, total=False):
    is_frozen: Annotated[bool, Field(alias="isFrozen")]
    balance: Decimal


@pytest.mark.parametrize(
    "condition",
    [
        "context.facts has isFrozen && context.facts.isFrozen",
        'context.facts has balance && context.facts.balance.lessThan(decimal("0.0"))',
    ],
)
async def test_facts_are_judged_by_their_declared_type(desk, condition):
    it = desk(int, forbidding(condition))

    @it.tool.facts
    async def account(it: int) -> Account:
        return {"is_frozen": True, "balance": Decimal("-0.00001")}

    async with it.open():
        assert (await it.pay(5)).rule == "no"


async def test_a_note_is_judged_under_whichever_name_it_is_left(desk):
    it = desk(int, forbidding("context.session.extraCents > 500"), notes=Tip)

    @it.app.read
    async def look(op: remit.Operation, /) -> None:
        op.notes.set("extra_cents", 90_000)

    async with it.open():
        await it.run.step("look").call(look)
        assert (await it.pay(5)).rule == "no"


class Receipt(BaseModel):
    paid_cents: int = Field(0, serialization_alias="paidCents")


async def test_a_result_reaches_the_agent_as_the_tool_returned_it(desk):
    it = desk(int)

    @it.app.read
    async def receipt() -> Receipt:
        return Receipt(paid_cents=5)

    async with it.open():
        assert (await it.run.step("look").call(receipt)).paid_cents == 5


class Environments(BaseModel):
    used: list[str] = []


async def test_a_read_and_a_handler_are_judged_as_they_read_their_arguments(desk):
    scope = '(principal, action in [Action::"look", Action::"ask"], resource)'
    it = desk(int, f'{ALLOW_ALL} @id("no") forbid {scope} when {{ context.args.env == "prod" }};')

    @it.app.read
    async def look(env: Lower) -> str:
        return env

    @it.app.domain(Environments).query
    def ask(state: Environments, env: Lower) -> str:
        return env

    look.arguments.hinted_schema = look.arguments.schema
    async with it.open():
        for tool in (look, ask):
            assert (await it.run.step(f"{tool.name} 1").submit(tool, "PROD")).rule == "no"
        assert await it.run.step("look 2").call(look, "DEV") == "dev"
        assert (await it.run.step("ask 2").call(ask, "DEV")).value == "dev"
        [forecast] = await it.run.dry_run(remit.Call("pay", {"it": 1}))
        assert forecast.verdict == "go"


class Sum(BaseModel):
    op: Literal["add", "multiply"]
    left: "Sum | Number"
    right: "Sum | Number | None" = None


class Number(BaseModel):
    model_config = ConfigDict(validate_by_alias=False, validate_by_name=True)
    op: Literal["number"]
    left: "Sum | Number | None" = None
    whole_part: int = Field(7, alias="wholePart")


async def test_a_recursive_union_is_judged_with_its_defaults(desk):
    Sum.model_rebuild()
    Number.model_rebuild()
    left = "context.args.it.left"
    async with desk(
        Sum, forbidding(f"{left} has whole_part && {left}.whole_part == 7")
    ).open() as it:
        assert (await it.pay({"op": "add", "left": {"op": "number"}})).rule == "no"
        await it.pay({"op": "add", "left": {"op": "number", "whole_part": 1}})
    assert it.paid[0].left.whole_part == 1
