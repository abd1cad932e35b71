"""A write that was unsent at an export, as the restored kernel treats it."""

from remit.schemas.intents import RequestLease
from remit.schemas.keys import DECIDER, WORKER
from remit.schemas.operations import AttemptGranted, BecameAmbiguous, ProbeOrdered
from remit.schemas.restoring import Suspect
from remit.schemas.tasks import StartRun
from tests.kernel.scene import START_MS, TASK, Scene, key, propose


def test_a_suspect_write_is_looked_for_before_any_worker_may_send_it():
    scene = Scene().given(StartRun(TASK), propose(cents=5))
    scene.when(Suspect(key(), 0)).then_refused("only_the_decider")
    scene.given(Suspect(key(), START_MS - 1000), by=DECIDER)
    claimed = scene.when(RequestLease(key(), "refund-1", "c"), by=WORKER).ordering("declined")
    assert claimed.event(AttemptGranted).granted_ms == START_MS - 1000
    scene.at_next_timer().then(BecameAmbiguous, ProbeOrdered).ordering("probe")
