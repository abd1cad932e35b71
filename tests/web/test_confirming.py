from tests.web.support import one_loop, open_card, outcome, press, says

pytestmark = one_loop


async def test_an_overdue_write_is_confirmed_and_its_late_bounce_dismissed(office):
    item, page = await office.propose("payout", cents=500), await office.human()
    await open_card(page, item, "It went through")
    await says(page, "has not said by the deadline how it ended")
    await press(page, "Record as confirmed")
    await outcome(page, "Done")

    operator = office.client.human("admin")
    await operator.bounce(item.session, item.key, reason="Account closed.", after_success=True)
    await open_card(page, await office.waiting(item.key), "Dismiss")
    await says(page, "Account closed.")
    await press(page, "Dismiss")
    await says(page, "Dismissed.")
    assert office.paid(item) == [500]
