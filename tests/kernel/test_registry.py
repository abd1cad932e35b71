import sys
import typing
from dataclasses import dataclass

import pytest
import typing_extensions
from pydantic import BaseModel

import remit
from remit.apps.signatures import steady
from tests.bank import POLICY


@pytest.fixture
def app():
    return remit.App("bank", policy=POLICY)


async def refund(order_id: str, cents: int) -> str: ...
def blocking(cents: int): ...
async def untyped(cents): ...
async def starred(*cents: int): ...
async def unresolved(cents: "Missing"): ...  # noqa: F821
async def opaque_argument(app: remit.App): ...
async def opaque_result() -> remit.App: ...
async def misnamed(order: str, cents: int) -> str | None: ...
async def never_finds(order_id: str, cents: int) -> None: ...


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (blocking, "must be `async def`"),
        (untyped, "give the argument cents a type"),
        (starred, "can be passed by name"),
        (unresolved, "the types of unresolved.*Missing"),
        (opaque_argument, "the arguments of opaque_argument"),
        (opaque_result, "the result of opaque_result"),
    ],
)
def test_a_function_that_cannot_be_a_tool_is_refused_where_it_is_declared(app, function, complaint):
    with pytest.raises(remit.RemitError, match=complaint):
        app.external(function)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"timout": 5}, "no option called timout"),
        ({"timeout": 0}, "timeout must be from"),
        ({"timeout": "5"}, "timeout='5' will not do"),
        ({"settle": float("inf")}, "settle must be from"),
        ({"rate": float("nan")}, "rate must be from"),
        ({"attempts": 2.5}, "attempts=2.5 will not do"),
        ({"surface": "moon"}, "surface='moon' will not do"),
        ({"groups": "money"}, "groups='money' will not do"),
        ({"groups": ["reads"]}, "reads names a tool or a built-in group"),
        ({"groups": ["refund"]}, "refund names a tool or a built-in group"),
        ({"name": "two words"}, "cannot name a tool"),
        ({"name": "writes"}, "cannot name a tool"),
        ({"cost": "amount"}, "has no amount. It has: order_id, cents"),
        ({"cost": "order_id"}, "must be an int"),
        ({"once_per": "facts.owner"}, "has no facts.owner"),
        ({"limits": [remit.Limit("daily", -1)]}, "the limit daily cannot be -1"),
        ({"limits": [remit.Limit("daily", 1, per="daily")]}, "Invalid enum value 'daily'"),
        ({"limits": [remit.Limit("daily", 1)] * 2}, "two limits with one name"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(app, options, complaint):
    with pytest.raises(remit.RemitError, match=complaint):
        app.external(**options)(refund)
        app.manifest()


def test_tools_that_share_a_limit_must_count_the_same_thing(app):
    app.external(limits=[remit.Limit("daily", 9, sum="cents")])(refund)
    app.external(name="credit", limits=[remit.Limit("daily", 9)])(refund)
    with pytest.raises(remit.RemitError, match="different terms"):
        app.manifest()


def test_a_companion_that_could_never_work_is_refused(app):
    write, read = app.external(refund), app.read(name="look")(refund)
    undo = write.undo(refund)
    for attach, function, complaint in [
        (write.probe, misnamed, "must take the arguments of refund"),
        (undo.probe, misnamed, "must take the arguments of refund"),
        (write.probe, never_finds, "can only return None"),
        (undo.undo, refund, "cannot have one of its own"),
        (read.probe, refund, "only reads"),
        (app.external, refund, "already has a tool"),
    ]:
        with pytest.raises(remit.RemitError, match=complaint):
            attach(function)


def test_a_version_changes_with_the_receiver_and_not_with_a_time_out():
    def version(**options):
        return remit.App("bank", policy=POLICY).external(**options)(refund).spec().version

    assert version() == version(timeout=1)
    assert len({version(), version(idempotent=True), version(version="2")}) == 3


class Standard(typing.TypedDict):
    owner: str


class Extended(typing_extensions.TypedDict):
    owner: str


@dataclass
class Plain:
    owner: str


def manifest_with(facts, notes):
    async def find(order_id: str, cents: int) -> facts: ...

    app = remit.App("bank", policy=POLICY, notes=notes)
    app.external(refund).facts(find)
    return app.manifest()


@pytest.mark.parametrize("model", [Extended, Plain] + [Standard] * (sys.version_info >= (3, 12)))
def test_facts_and_notes_may_be_a_typed_dict_or_a_dataclass(model):
    manifest = manifest_with(model, model)
    assert "owner" in manifest.notes_schema
    assert "owner" in manifest.tools[0].facts_schema


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="pydantic reads typing.TypedDict from 3.12")
@pytest.mark.parametrize(("facts", "notes"), [(Standard, Plain), (Plain, Standard)])
def test_on_python_3_11_a_typed_dict_from_typing_gets_the_fix_in_its_error(facts, notes):
    with pytest.raises(remit.RemitError, match=r"the (facts|notes) of .*typing_extensions"):
        manifest_with(facts, notes)


def test_facts_must_declare_their_fields():
    with pytest.raises(remit.RemitError, match="must declare that it returns"):
        manifest_with(dict, None)


def test_a_set_is_sent_in_the_same_order_by_every_process():
    class Basket(BaseModel):
        items: set[int]

    unsorted = {8, 1}
    assert list(unsorted) == [8, 1]
    sent = steady({"sets": [unsorted], "basket": Basket(items=unsorted), "list": [8, 1]})
    assert sent == {"sets": [[1, 8]], "basket": {"items": [1, 8]}, "list": [8, 1]}


@pytest.mark.parametrize("saved", [b"permit;\n", b"\xef\xbb\xbfpermit;\r\n"])
def test_a_policy_reads_the_same_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "bank.cedar").write_bytes(saved)
    assert remit.App("bank", policy=path).manifest().policy == "permit;\n"
