"""Facts and arguments are judged by their declared type, whatever Python object holds them."""

from dataclasses import InitVar, dataclass, field
from typing import Annotated

import pydantic
import pytest
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from tests.policy.desk import Desk, Lower, forbidding

Frozen = Annotated[bool, Field(alias="isFrozen")]


@dataclass
class Plain:
    is_frozen: Frozen = False


class Declared(BaseModel):
    is_frozen: Frozen = False


class Closed(Declared, extra="forbid"):
    pass


class Keys(TypedDict, total=False):
    is_frozen: Frozen


class Row(BaseModel):
    is_frozen: bool


class OtherAlias(Declared):
    is_frozen: bool = Field(alias="FROZEN")


@dataclass
class Nested:
    account: Keys


@pytest.mark.parametrize("declared", [Plain, Declared, Closed, Keys])
@pytest.mark.parametrize(
    "found",
    [Plain(True), Declared(isFrozen=True), Row(is_frozen=True), OtherAlias(FROZEN=True)],
    ids=lambda it: type(it).__name__,
)
async def test_facts_are_written_as_their_declared_type(tmp_path, declared, found):
    it = Desk(tmp_path, int, forbidding("context.facts has isFrozen && context.facts.isFrozen"))

    @it.tool.facts
    async def account(it: int) -> declared:
        return found

    async with it.open():
        assert (await it.pay(5)).rule == "no"
    assert not it.paid


@pytest.mark.parametrize("inner", [{"is_frozen": True}, {"isFrozen": True}, Row(is_frozen=True)])
async def test_so_is_what_a_dataclass_holds_unchecked(tmp_path, inner):
    account = "context.facts.account"
    it = Desk(tmp_path, int, forbidding(f"{account} has isFrozen && {account}.isFrozen"))

    @it.tool.facts
    async def look_up(it: int) -> Nested:
        return Nested(inner)

    async with it.open():
        assert (await it.pay(5)).rule == "no"


def line_of(decorate):
    @decorate
    class Line:
        cents: int
        env: InitVar[Lower]
        times: InitVar[int] = 1
        total: int = field(init=False, default=0)
        where: str = field(init=False)

        def __post_init__(self, env, times):
            object.__setattr__(self, "total", self.cents * times)
            object.__setattr__(self, "where", env)

    return Line


@pytest.mark.parametrize(
    "decorate", [dataclass, dataclass(slots=True, frozen=True), pydantic.dataclasses.dataclass]
)
async def test_a_dataclass_is_judged_by_its_init_vars_and_the_fields_it_sets(tmp_path, decorate):
    line = line_of(decorate)
    policy = forbidding('context.args.it.env == "prod" || context.args.it.total > 100')
    async with Desk(tmp_path, line, policy).open() as it:
        assert (await it.pay({"cents": 5, "env": "PROD"})).rule == "no"
        assert (await it.pay({"cents": 60, "env": "dev", "times": 2})).rule == "no"
        assert (await it.pay({"cents": 600, "env": "dev", "total": 1})).rule == "no"
        await it.pay({"cents": 5, "env": "DEV", "times": 2})
    assert it.paid == [line(5, "dev", 2)]
    assert (it.paid[0].total, it.paid[0].where) == (10, "dev")


@dataclass
class Tagged:
    cents: int
    unused: InitVar[int] = 0
    tags: list[str] = field(init=False, default_factory=list)
    kind: str = field(init=False, default="card")


async def test_an_agent_cannot_set_a_field_that_the_dataclass_sets(tmp_path):
    async with Desk(tmp_path, Tagged).open() as it:
        await it.pay(Tagged(5))
        await it.pay({"cents": 5, "kind": "cash"})
    assert it.paid == [Tagged(5)] * 2
