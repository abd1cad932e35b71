"""With a part of Remit away, a page says so, says what was done, and recovers by itself."""

import asyncio
import re
from contextlib import ExitStack

import pytest
from playwright.async_api import expect
from redis.asyncio import Redis

from remit.console.api import keys
from remit.console.web import halts
from remit.projections.engine.rebuild import rebuild
from remit.streams.link.kafka_bus import KafkaBus
from tests.cluster import eventually
from tests.web.support import one_loop, press, says

pytestmark = one_loop


async def press_halt(page, tool):
    await page.get_by_label("What to halt").select_option(f"tool:{tool}")
    await page.get_by_label("Reason").fill("Audit")
    await press(page, "Halt")


async def test_the_halt_switch_works_while_redis_is_frozen(plant, desk):
    page = await desk.human()
    with plant.redis.frozen():
        await page.goto("operations", timeout=15_000)  # a read from Redis would give up after 30 s
        await says(page, "If this lasts, check Redis")
        await press_halt(page, "identify")
        await says(page, "Halted tool identify")
    await says(page, "daily-refunds")
    await desk.client.human("kim").resume(tool="identify")


@pytest.mark.parametrize(
    ("frozen_from", "told"),
    [("the start", "Nothing was (done|halted)"), ("the write", "Halt not confirmed")],
)
async def test_with_kafka_frozen_halt_says_whether_anything_was_halted(
    plant, desk, monkeypatch, frozen_from, told
):
    page, tool = await desk.human(), "get_order"
    await page.goto("operations")
    monkeypatch.setattr(halts, "STEP_WITHIN_S", 2)
    monkeypatch.setattr(keys, "CONFIRM_WITHIN_S", 2)
    with ExitStack() as stack:
        publish = KafkaBus.publish_control

        async def publish_frozen(bus, record):
            stack.enter_context(plant.kafka.frozen())
            return await publish(bus, record)

        with monkeypatch.context() as patched:
            patched.setattr(KafkaBus, "publish_control", publish_frozen)
            if frozen_from == "the start":
                stack.enter_context(plant.kafka.frozen())
            await press_halt(page, tool)
            await expect(page.locator("h1")).to_have_text(re.compile(told))
        assert not (await desk.client.governor.control()).halts
    monkeypatch.undo()
    await page.get_by_role("link", name="Go back").click()
    if frozen_from == "the write":  # the relay has now passed it on, as the page warned
        await press(page, f"Resume tool {tool}")
    await says(page, "Halt switch Running")


async def test_with_no_projector_a_page_warns_and_after_a_flush_it_recovers(plant, desk):
    item, page = await desk.refund(), await desk.human()
    await plant.stop_projector()
    await desk.client.human("lead").approve(item.session, item.key, item.operation.binding)
    await eventually(lambda: desk.paid(item))
    await page.goto(f"session?name={item.session}")
    await says(page, "The views are behind the log")
    await expect(page.locator(".state h2")).to_have_text("As last seen Waiting")

    async with Redis.from_url(plant.settings.redis_url) as own_redis:
        await own_redis.flushall()
    assert (await page.goto("operations")).status == 200
    await expect(page.get_by_role("button", name="Halt")).to_be_visible()
    await says(page, "Redis does not hold it")
    assert (await page.goto(f"session?name={item.session}")).status == 503
    await says(page, "comes back by itself")
    await asyncio.to_thread(rebuild, plant.settings)
    await expect(page.get_by_role("group", name="Operations")).to_contain_text("Executed")
