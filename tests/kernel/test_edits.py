"""Arguments that change after the proposal: by a human's edit, or as a worker reads them."""

import pytest

from remit.kernel.rules.operations.arguments import MAX_RESPELLINGS
from remit.schemas import operations as e
from remit.schemas.control import Granted, Halted, Resumed, Revoked
from remit.schemas.intents import ReportFacts
from remit.schemas.keys import WORKER
from tests.kernel.scene import ADMIN, LEAD, propose, tool, value
from tests.kernel.steps import KEY, TIERS, approve, claim, started

RESPELT = '{"type": "object", "x-remit-respelt": true}'


def edited_down_during_a_halt(**how):
    scene = started(tool(), policy=TIERS, **how).given(propose(cents=500)).change(Halted("all"))
    return scene.given(approve(scene, args=value({"cents": 50})), by=LEAD)


@pytest.mark.parametrize("switched", [True, False])
@pytest.mark.parametrize(
    "lapse", [Revoked(f"{LEAD}:1"), Granted(key_id=f"{LEAD}:1", roles=("finance",))]
)
def test_an_edit_is_held_once_its_editors_key_has_lapsed(lapse, switched):
    scene = edited_down_during_a_halt(switched=switched).change(lapse).change(Resumed("all"))
    scene.restart()
    held = scene.when(claim(), by=WORKER).ordering("declined").event(e.Held)
    assert (held.rule, held.roles) == ("edit-lapsed", ("supervisor",))
    scene.given(approve(scene), by=ADMIN).when(claim(), by=WORKER).then(e.AttemptGranted)


def test_an_edit_goes_while_its_editors_key_holds():
    scene = edited_down_during_a_halt().change(Resumed("all"))
    scene.restart()
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


def test_workers_that_read_a_call_differently_do_not_pass_it_back_and_forth_for_ever():
    scene = started(tool(args_schema=RESPELT, facts_schema='{"properties": {}}'))
    scene.given(propose(cents=0))
    for number in range(1, MAX_RESPELLINGS + 2):
        assert scene.op().status == "fetching"
        read = value({"cents": number % 2})
        scene.given(ReportFacts(KEY, number, "refused", value("respelt"), read), by=WORKER)
    assert scene.op().status == "failed"
