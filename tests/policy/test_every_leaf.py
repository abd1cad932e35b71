"""A forbid on any value that a tool would receive denies the call, or is refused at apply."""

import enum
import json
import random
from collections import Counter
from decimal import Decimal

import pydantic_core
import pytest

import remit
import remit.testing
from remit.schemas.errors import RefusalError
from tests.policy import generated

ALLOW_ALL = '@id("all") @unattended permit (principal, action, resource);'
SEEDS = range(20)


def naive_tests(field, value):
    """What an author might write, knowing only the value."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, list | set):
        return [f"{field}.contains({json.dumps(each)})" for each in value]
    if isinstance(value, dict):
        return [f"{field} has {name}" for name in value]
    if value is None or isinstance(value, tuple):
        return []
    if type(value) not in (int, float, Decimal):
        return [f"{field} == {json.dumps(pydantic_core.to_jsonable_python(value))}"]
    number = Decimal(str(value))
    below = f"{min(number, Decimal(10**14)) - 1:.2f}"
    tests = [f'{field} == "{value}"', f'{field}.greaterThan(decimal("{below}"))']
    if type(value) is int:
        return [*tests, f"{field} == {value}"]
    return tests + [f'{field} == decimal("{number:.4f}")'] * (
        abs(number) < 10**14 and number == round(number, 4)
    )


def forbids(path, value):
    steps = [
        "context.args",
        *(f"context.args.{'.'.join(path[:n])}" for n in range(1, len(path) + 1)),
    ]
    guards = " && ".join(f"{above} has {name}" for above, name in zip(steps, path, strict=False))
    scope = '@id("leaf") forbid (principal, action == Action::"act", resource)'
    return [f"{scope} when {{ {guards} && {test} }};" for test in naive_tests(steps[-1], value)]


async def check(app, sent, got, leaves_of, tally):
    async with remit.testing.runtime(app) as rt:

        async def called(step):
            async with rt.client.task(step, agent="a") as task:
                return await task.step("act").submit("act", **sent)

        try:
            first = await called("first")
        except RefusalError:
            first = None
        if not isinstance(first, remit.Done):
            tally["not run"] += 1
            assert not got
            return
        rules = [rule for leaf in leaves_of(got.pop()) for rule in forbids(*leaf)]
        for number, rule in enumerate(rules):
            app.policy_path.write_text(f"{ALLOW_ALL}\n{rule}")
            try:
                await rt.client.human("admin").apply(app)
            except RefusalError as refusal:
                assert refusal.code == "invalid_policy"
                tally["refused"] += 1
                continue
            outcome = await called(f"leaf {number}")
            assert isinstance(outcome, remit.Denied) and not got, f"{rule}\nlet through {sent}"
            tally[outcome.rule] += 1


def app_in(folder):
    (policy := folder / "policy.cedar").write_text(ALLOW_ALL)
    return remit.App("generated", policy=policy)


async def with_a_model(dice, app, tally):
    (kind, sent), got = generated.model(dice, 2), []

    @app.external
    async def act(it: kind) -> None:
        got.append(it)

    await check(app, {"it": sent}, got, lambda it: generated.received(it, ("it",)), tally)


async def with_a_schema(dice, app, tally):
    (schema, sent), got = generated.Schemas(dice).build(), []

    @app.external(schema=schema)
    async def act(**args) -> None:
        got.append(args)

    await check(app, sent, got, generated.leaves, tally)


@pytest.mark.parametrize("trial", [with_a_model, with_a_schema])
async def test_a_forbid_on_what_the_tool_would_receive_never_misses(trial, tmp_path):
    tally = Counter()
    for seed in SEEDS:
        print("seed", seed)
        await trial(random.Random(seed), app_in(tmp_path), tally)
    print(tally)
    # It would pass if everything were refused, so most must work.
    assert tally["leaf"] > len(SEEDS) and tally["not run"] < len(SEEDS) / 4
