"""What an operator can still do in a closed session, by the client's own methods."""

from typing import Annotated

import pytest

import remit
import remit.testing
from tests.search.books import forget, readable_in
from tests.search.test_personal import published

HOLDER = "Pat Müller"


@pytest.fixture
async def desk(tmp_path):
    (policy := tmp_path / "all.cedar").write_text(
        "@unattended permit (principal, action, resource);"
    )
    app = remit.App("deposits", policy=policy)

    @app.external(idempotent=True, confirm_within=3600)
    async def give_back(tenant: int, holder: Annotated[str, remit.Personal("tenant")]) -> None: ...

    async with remit.testing.runtime(app) as runtime:
        yield runtime


async def test_a_late_bounce_takes_a_reason_and_is_dismissed_with_a_note(desk):
    operator = desk.client.human("lead")
    async with desk.client.task("flat-3", agent="clerk") as run:
        await (step := run.step("deposit")).submit("give_back", tenant=7, holder=HOLDER)
    await desk.advance(1)
    await operator.confirm("flat-3", step.key)
    await operator.close_session("flat-3")

    await operator.bounce("flat-3", step.key, reason=f"{HOLDER} has moved", after_success=True)
    await operator.dismiss("flat-3", step.key, note=f"Sent {HOLDER} a cheque")
    (dismissed,) = desk.events("flat-3", "BounceDismissed")
    assert desk.open(dismissed.note) == f"Sent {HOLDER} a cheque"
    assert readable_in(*published(desk)) == []


async def test_a_subject_is_erased_though_a_task_was_left_in_their_closed_session(desk):
    with pytest.raises(ZeroDivisionError):
        async with desk.client.task("flat-3", agent="clerk", subject="mia") as run:
            await run.record("sum", lambda: 1 / 0)
    await desk.client.human("lead").close_session("flat-3")
    assert (await forget(desk, "mia")).sessions == ["flat-3"]
    assert desk.events("flat-3", "Erased")
