"""What a tool's types allow arrives unchanged."""

import math
from typing import Any

import pydantic
import pytest

import remit
import remit.testing
from remit.agents.calls import worded

STRICT = pydantic.ConfigDict(extra="forbid")


class Line(pydantic.BaseModel):
    model_config = STRICT
    each: int
    count: int

    @pydantic.computed_field
    def total(self) -> int:
        return self.each * self.count


@pydantic.dataclasses.dataclass(config=STRICT)
class Box:
    side: int

    @pydantic.computed_field
    def area(self) -> int:
        return self.side**2


@pytest.fixture
def app(tmp_path):
    (tmp_path / "all.cedar").write_text('@id("all") permit (principal, action, resource);')
    return remit.App("values", policy=tmp_path / "all.cedar")


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (dict[str, Any], {"at_ns": 1_798_541_362_000_000_001, "é": [-(2**63), 2**200, 0.1]}),
        (list[float], [1e16, 1.2345678901234567e18, math.inf, -math.inf]),
    ],
)
async def test_a_result_may_hold_any_number(app, kind, value):
    @app.read
    async def measure() -> kind:
        return value

    async with remit.testing.runtime(app) as runtime, runtime.client.task("t", agent="a") as run:
        for _ in range(2):
            assert repr(await run.step("it").call(measure)) == repr(value)


@pytest.mark.parametrize("value", [Line(each=2, count=3), Box(4)])
@pytest.mark.parametrize("has_a_secret", [False, True])
async def test_a_model_may_compute_a_field_that_it_would_forbid(app, value, has_a_secret):
    kind, token, got = list[type(value)], pydantic.SecretStr if has_a_secret else str, []

    @app.read
    async def echo(given: kind, key: token) -> kind:
        got.append(given)
        return given

    async with remit.testing.runtime(app) as runtime, runtime.client.task("t", agent="a") as run:
        assert await run.step("typed").call(echo, [value], "hunter22") == [value]
        await run.step("named").call("echo", given=[value], key="hunter22")
    assert got == [[value]] * 2


async def test_bytes_that_json_cannot_carry_are_refused_with_a_way_out(app):
    @app.read
    async def scan(image: bytes) -> None: ...

    async with remit.testing.runtime(app) as runtime, runtime.client.task("t", agent="a") as run:
        with pytest.raises(remit.RefusalError, match="base64"):
            await run.step("it").call(scan, b"\xff")


async def test_a_model_is_told_in_words_of_a_result_that_was_lost(app):
    @app.read
    async def fetch() -> Any:
        return object()

    async with remit.testing.runtime(app) as runtime, runtime.client.task("t", agent="a") as run:
        assert "its result is lost" in worded(await run.step("it").submit("fetch"))
