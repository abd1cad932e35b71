"""Values that pydantic cannot read back from its own JSON still arrive as they were sent."""

import asyncio

import pydantic
import pytest

import remit
import remit.testing
from remit.streams.client import step

PERMIT = "permit(principal, action, resource);"


class Seat(pydantic.BaseModel):
    row: int
    note: str = pydantic.Field("", exclude=True)
    code: str = pydantic.Field("", exclude=True, alias="seatCode")


class Form(pydantic.BaseModel):
    answers: pydantic.Json[list[int]]
    anything: pydantic.Json | None = None


FORM = Form(answers="[1, 2]", anything='"123"')


async def echoed(kind, value, tmp_path):
    """What a tool of this type was given, and what its caller got back."""
    (policy := tmp_path / "all.cedar").write_text(PERMIT)
    app, given = remit.App("echo", policy=policy), []

    async def echo(value):
        given.append(value)
        return value

    echo.__annotations__ = {"value": kind, "return": kind}
    tool = app.read(echo)
    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        returned = await run.step("s").call(tool, value)
    return given[-1], returned


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Form, FORM),
        (list[Form], [FORM]),
        (pydantic.Json[dict[str, int]], {"a": 1}),
        (dict[tuple[int, int], str], {(1, -2): "a", (3, 4): "b"}),
        (dict[tuple[str, float], bool], {("a", 1.5): True}),
    ],
)
async def test_a_value_arrives_unchanged_in_both_directions(kind, value, tmp_path):
    assert await echoed(kind, value, tmp_path) == (value, value)


async def test_json_may_still_be_given_as_text(tmp_path):
    assert await echoed(pydantic.Json[list[int]], "[1]", tmp_path) == ([1], [1])


async def test_a_key_that_could_be_misread_is_refused(tmp_path):
    for kind in dict[tuple[str, str], int], dict[tuple[str, ...], int]:
        with pytest.raises(remit.RemitError):
            await echoed(kind, {("a,b", "c"): 1}, tmp_path)


async def test_an_excluded_field_reaches_the_tool_and_stays_out_of_its_result(tmp_path):
    seats = {"mia": [Seat(row=1, note="aisle", seatCode="1C"), Seat(row=2)]}
    given, returned = await echoed(dict[str, list[Seat]], seats, tmp_path)
    assert given == seats
    assert returned == {"mia": [Seat(row=1), Seat(row=2)]}


async def test_a_result_keeps_whole_floats_apart_from_integers(tmp_path):
    (policy := tmp_path / "all.cedar").write_text(PERMIT)
    app = remit.App("scales", policy=policy)

    @app.read
    async def weigh() -> list[int | float]:
        return [2.0, 2, -0.0, 1e16]

    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        for name, tool in ("typed", weigh), ("named", "weigh"):
            assert repr(await run.step(name).call(tool)) == "[2.0, 2, -0.0, 1e+16]"


async def test_a_doubt_that_remit_can_settle_is_pending_and_not_ambiguous(tmp_path, monkeypatch):
    (policy := tmp_path / "all.cedar").write_text(PERMIT)
    app, answers = remit.App("bank", policy=policy), asyncio.Event()

    @app.internal(settle=0)
    async def pay() -> int:
        raise TimeoutError

    @pay.probe
    async def find() -> int | None:
        await answers.wait()
        return 7

    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        with monkeypatch.context() as patch:
            patch.setattr(step, "SUBMIT_WAIT_S", 0.2)
            while not (standing := await run.step("s").submit(pay)).reason:
                pass
        assert isinstance(standing, remit.Pending) and "finding out" in standing.reason
        answers.set()
        assert await run.step("s").call(pay) == 7
