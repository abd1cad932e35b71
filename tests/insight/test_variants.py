"""A new prompt goes to a share of sessions, is compared with the rest, and is taken back."""

import asyncio

import pytest

import remit
from remit.agents.loop import Loop
from tests.agents.desk import GOAL, Script, call, desk_app, refund
from tests.audit.verbs import cli
from tests.bank import Bank
from tests.cluster import running
from tests.insight.governed import governed

SUPPORT = ("--agent", "support")


@pytest.fixture
async def it(tmp_path):
    async with governed(tmp_path) as it:
        it.admin = it.client.human("admin")
        yield it


async def given(it, variant, agent="support"):
    sessions = set()
    for number in range(30):
        async with it.client.task(f"{agent}-{number}", agent=agent) as run:
            sessions |= {number} if run.variant == variant else set()
    return sessions


async def test_a_variants_share_is_stable_grows_and_is_promoted_and_rolled_back(it):
    await it.admin.stage("v2", agent="support", percent=25)
    few, everyone = await given(it, "v2"), set(range(30))
    await it.runtime.restart()
    assert await given(it, "v2") == few and await given(it, "default", "billing") == everyone
    await it.admin.stage("v2", agent="support", percent=75)
    assert set() < few < await given(it, "v2") < everyone
    with pytest.raises(remit.RefusalError, match="no such candidate"):
        await it.admin.promote("v3", agent="support")
    await it.admin.promote("v2", agent="support")
    assert await given(it, "v2") == everyone
    await it.admin.roll_back(agent="support")
    assert await given(it, "default") == everyone


async def test_a_task_in_flight_leaves_a_variant_that_is_rolled_back_and_still_counts_for_it(it):
    await it.admin.stage("v2", agent="support", percent=100)
    loop = Loop(Script("Done."))
    async with it.client.task("t", agent="support", labels={"remit.variant": "default"}) as run:
        with pytest.raises(remit.RemitError, match="variant v2, which the loop does not have"):
            await loop.work(run, GOAL)
    await it.admin.roll_back(agent="support")
    async with it.client.task("t", agent="support") as run:
        assert await loop.work(run, GOAL)
    assert it.trust.run("t").labels["remit.variant"] == "v2"


async def test_only_an_admin_stages_a_variant(it):
    key = await it.client.governor.issue("human:sam", roles=["supervisor"])
    with pytest.raises(remit.RefusalError, match="not an admin"):
        await it.client.using(key).human().stage("v2", agent="support", percent=5)


@pytest.mark.parametrize(
    "variants", [{"v2": {"prompt": "x"}}, {"v2": {"max_turns": 0}}, {"default": {}}]
)
def test_a_mistyped_variant_is_refused_at_once(variants):
    with pytest.raises(remit.RemitError, match=r"no option of a loop|whole number|Rename"):
        Loop("test", variants=variants)


async def test_drift_shows_that_the_new_model_skips_a_step(settings):
    careful = Script(call("get_order", order_id="A1"), refund(5), "Done.", name="careful")
    loop = Loop(careful, variants={"v2": {"model": Script(refund(5), "Done.", name="hasty")}})

    async def remit_(*words, code=0):
        return " ".join((await cli(settings, "rollout", *words, code=code)).split())

    async with running(desk_app(Bank()), settings) as client:

        async def work(name):
            async with client.task(name, agent="support") as run:
                await loop.work(run, GOAL)
            return run.variant

        await work("before")
        assert "give it a --percent" in await remit_("stage", "v2", *SUPPORT, code=2)
        staging = "stage", "v2", "--percent", 50
        assert "no agent suport" in await remit_(*staging, "--agent", "suport", code=1)
        assert "runs as default, and v2 on 50%" in await remit_(*staging, *SUPPORT)
        chosen = (await asyncio.gather(*(work(f"t{n}") for n in range(16)))).count("v2")
        told = await remit_("drift", "support", code=3)
        assert "actions" in told and f"A has {16 - chosen} runs and B has {chosen}" in told
        await remit_("back", *SUPPORT)
        assert "No variant of support is staged" in await remit_("drift", "support", code=1)
