from remit.schemas.operations import Authorised, Dispatched, Proposed
from remit.schemas.tasks import StartRun
from tests.kernel.scene import START_MS, TASK, Scene, key, propose


def test_a_permitted_write_is_only_hinted_at():
    Scene().given(StartRun(TASK)).when(propose(cents=5)).then(
        Proposed, Authorised(key(), "all", 0), Dispatched(key(), START_MS + 5_000)
    ).ordering("hint")


def test_a_proposal_needs_a_task():
    Scene().when(propose(cents=5)).then_refused("unknown_task")
