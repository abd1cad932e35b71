from playwright.async_api import expect

from remit.schemas.codec import events_of
from remit.schemas.forecasts import ForecastMade
from remit.schemas.provenance import ArtifactRecorded
from tests.cluster import eventually
from tests.web.support import one_loop, open_card, press, says

pytestmark = one_loop

DOUBTFUL = """
@id("doubtful") forbid (principal, action == Action::"refund", resource)
when { context.forecast.success < 100 } unless { context.approvals.contains("supervisor") };
"""


async def recorded(office, item, kind):
    async def found():
        decisions = [it.decision for it in await office.ask("decisions", item.session)]
        return [event for it in decisions for event in events_of(it) if type(event) is kind]

    return await eventually(found)


async def test_a_worker_forecasts_for_policy_and_an_answer_records_what_the_card_showed(office):
    admin, page = office.client.human("admin"), await office.human()
    earlier = await office.refund()
    await admin.approve(earlier.session, earlier.key, earlier.operation.binding)
    await office.ended(earlier, "executed")
    await admin.attach_outcome(earlier.session, "success", agent="support")

    await admin.stage(
        (await office.client.governor.control()).policy.source + DOUBTFUL, percent=100
    )
    try:
        item = await office.refund(90)
    finally:
        await admin.roll_back()
    [made] = await recorded(office, item, ForecastMade)
    assert item.operation.rule == "doubtful" and made.forecast.success

    await open_card(page, item, "Edit")
    forecast = page.get_by_label("Forecast")
    await expect(forecast).to_contain_text("chance that the run succeeds")
    await expect(forecast).to_contain_text("Like runs touched at most")
    shown = await forecast.inner_text()
    await page.locator("#to-edit [inputmode=decimal]").fill("0.80")
    await press(page, "Check the edit")
    await press(page, "Approve as edited")
    await office.ended(item, "executed")
    [artifact] = await recorded(office, item, ArtifactRecorded)
    decided = office.client.vault.open(artifact.body)["decided"]
    assert f"{decided['success']}% chance" in shown

    await page.goto(f"why?key={item.key}")
    await says(page, f"forecast {artifact.id[:8]}")
