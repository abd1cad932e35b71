"""Policy, limits, the fingerprint, the approver and the tool all get one value."""

import itertools
from collections.abc import Iterable
from contextlib import asynccontextmanager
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
import remit.testing
from remit.schemas.errors import RefusalError

PERMIT = "permit (principal, action, resource)"
PAY = '(principal, action == Action::"pay", resource)'
ALLOW_ALL = f'@id("all") @unattended {PERMIT};'
HOLD_ALL = f'@id("held") {PERMIT};'
Lower = Annotated[str, AfterValidator(str.lower)]


class Desk:
    """An app with one tool, `pay`, of one argument, `it`."""

    def __init__(self, folder, kind, policy=ALLOW_ALL, notes=None, **options):
        (folder / "policy.cedar").write_text(policy)
        self.app = remit.App("desk", policy=folder / "policy.cedar", notes=notes)
        self.paid, self._steps = [], itertools.count()

        @self.app.external(**options)
        async def pay(it: kind) -> None:
            self.paid.append(it)

        self.tool = pay

    @asynccontextmanager
    async def open(self):
        async with (
            remit.testing.runtime(self.app) as self.runtime,
            self.runtime.client.task("s", agent="a") as self.run,
        ):
            yield self

    async def pay(self, it, step=None):
        return await self.run.step(step or f"step {next(self._steps)}").submit("pay", it=it)

    def card(self):
        [item] = self.runtime.inbox()
        return self.runtime.open(item.operation.args)

    async def approve(self, **edit):
        [item] = self.runtime.inbox()
        lead = self.runtime.client.human("lead")
        await lead.approve("s", item.key, item.operation.binding, args=edit or None)
        await self.runtime.advance()


@pytest.fixture
def desk(tmp_path):
    return lambda *args, **options: Desk(tmp_path, *args, **options)


def forbidding(condition):
    return f'{ALLOW_ALL} @id("no") forbid {PAY} when {{ {condition} }};'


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
        assert (await it.pay("dev", "step")).rule == "no"
    assert not it.paid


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
    with pytest.raises(RefusalError, match="invalid_policy: for policy `no`"):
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
