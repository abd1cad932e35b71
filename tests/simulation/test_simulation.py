import os
import subprocess
import sys
from collections import Counter

import pytest

from remit.kernel.folds import status
from remit.kernel.state.lifecycle import TRANSITIONS, status_after
from remit.schemas.operations import Executed
from tests.cluster import ROOT
from tests.simulation.app import KINDS
from tests.simulation.run import Violation, simulate
from tests.simulation.sabotage import SAFEGUARDS

SEEDS, BATCH = 200, 100

# A simulation that never reaches these would pass and prove nothing.
MUST_HAPPEN = {
    *(f"{kind} effect" for kind in (*KINDS, "notice")),
    *("crash before the commit", "crash after the commit", "crash in a write", "rewound outbox"),
    *("sent after a freeze", "barred by the fence", "known key", "grant on an offer", "halt"),
    *("Edited", "Rejected", "Withdrawn", "Resolved", "LimitReleased", "UndoRequested"),
    *("ApprovalLapsed", "denied by key-revoked", "FactsRechecked", "executed by for-the-chief"),
    *("renaming release", "refused release", "denied by huge-tip", "blob_store_unavailable"),
    *("fenced withdrawal", "denied by limit:total", "denied by limit:lookup-once-per-order"),
}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_every_invariant_holds_whatever_fails(first):
    seen = sum((simulate(seed).seen for seed in range(first, first + BATCH)), Counter())
    assert not MUST_HAPPEN - seen.keys()


@pytest.mark.parametrize("remove", SAFEGUARDS)
def test_without_a_safeguard_its_invariant_fails(monkeypatch, remove):
    remove(monkeypatch)
    for seed in range(SEEDS):
        try:
            simulate(seed)
        except Violation as violation:
            assert f"make simulate SEED={seed}" in str(violation)
            if SAFEGUARDS[remove] in str(violation):
                return
    pytest.fail("the simulator did not notice")


def test_a_seed_gives_the_same_bytes_in_another_process():
    program = "from tests.simulation.run import simulate; print(simulate(7).digest)"
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, env=environment)
    assert printed.decode().strip() == simulate(7).digest != simulate(8).digest


def test_an_operation_moves_only_as_the_lifecycle_table_says(monkeypatch):
    moves = set()

    def watched(before, event):
        if (after := status_after(before, event)) != before:
            moves.add((before, type(event)))
        return after

    monkeypatch.setattr(status, "status_after", watched)
    for seed in range(10):
        simulate(seed)
    assert len(moves) > len(TRANSITIONS)
    unlisted = {event for was, event in moves if was not in TRANSITIONS[event].sources}
    assert unlisted <= {Executed}  # a late success counts from any status
