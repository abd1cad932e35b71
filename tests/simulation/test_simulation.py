import os
import subprocess
import sys
from collections import Counter

import pytest

from remit.kernel.folds import status
from remit.kernel.state.lifecycle import TRANSITIONS, status_after
from remit.schemas.operations import Executed
from remit.schemas.settlements import Accepted, Bounced
from tests.cluster import ROOT
from tests.simulation import vendors
from tests.simulation.app import KINDS
from tests.simulation.run import simulate
from tests.simulation.sabotage import SAFEGUARDS, seed_that_catches

pytestmark = pytest.mark.timeout(900)

FEWEST_SEEDS, MOST_SEEDS = 30, 300  # it goes on until all of the following have happened

# A simulation that never reaches these would pass and prove nothing.
MUST_HAPPEN = {
    *(f"{kind} effect" for kind in (*KINDS, "notice")),
    *("crash before the commit", "crash after the commit", "crash in a write", "rewound outbox"),
    *("sent after a freeze", "barred by the fence", "known key", "grant on an offer", "halt"),
    *("Edited", "Rejected", "Withdrawn", "Resolved", "LimitReleased", "UndoRequested"),
    *("ApprovalLapsed", "denied by key-revoked", "FactsRechecked", "executed by for-the-chief"),
    *("renaming release", "refused release", "denied by huge-tip", "blob_store_unavailable"),
    *("fenced withdrawal", "denied by limit:total", "denied by limit:lookup-once-per-order"),
    *("partial batch", "unacknowledged append", "fenced append", "understated end", "lost order"),
    *("deposed owner", "cut connection", "roll-forward", "crash while rolling forward"),
    *("direct command", "early callback", "late callback", "repeated callback", "BecameOverdue"),
    *("wire confirmed", "wire bounced", "wire confirmed and bounced", "wire made again"),
    *("waited on payroll-hours", "waited on new-bank-details", "SagaEnded"),
    *(f"{tool} effect" for tool in vendors.TOOLS),
}


@pytest.fixture(scope="module")
def runs():
    """What happened in all the seeds, and each move that an operation made."""
    seen, moves = Counter(), set()

    def watched(before, event):
        if (after := status_after(before, event)) != before:
            moves.add((before, type(event)))
        return after

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(status, "status_after", watched)
        for seed in range(MOST_SEEDS):
            seen += simulate(seed).seen
            if seed >= FEWEST_SEEDS and seen.keys() >= MUST_HAPPEN:
                break
    return seen, moves


def test_every_invariant_holds_whatever_fails(runs):
    seen, _ = runs
    assert not MUST_HAPPEN - seen.keys()


@pytest.mark.parametrize("remove", SAFEGUARDS)
def test_without_a_safeguard_its_invariant_fails(remove):
    assert seed_that_catches(remove) is not None, "the simulator did not notice"


def test_a_seed_gives_the_same_bytes_in_another_process():
    program = "from tests.simulation.run import simulate; print(simulate(7).digest)"
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment)
    assert printed.decode().strip() == simulate(7).digest != simulate(8).digest


def test_an_operation_moves_only_as_the_lifecycle_table_says(runs):
    _, moves = runs
    assert len(moves) > len(TRANSITIONS)
    unlisted = {event for was, event in moves if was not in TRANSITIONS[event].sources}
    assert unlisted <= {Executed, Accepted, Bounced}  # late word counts in any status
