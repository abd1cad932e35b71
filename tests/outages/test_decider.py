"""What a decider does while the blob store is away."""

import threading

import pytest

from remit.kernel.drafting.opened import Unreadable
from remit.kernel.timing import MAX_ORDERS
from remit.schemas import operations as e
from remit.schemas.control import Halted, Resumed
from remit.schemas.erasure import Erase
from remit.schemas.intents import Propose, Report, RequestLease, Undo, Withdraw
from remit.schemas.keys import WORKER
from remit.schemas.outages import NotesCaughtUp, NotesPutOff, UndoPutOff
from remit.schemas.tasks import StartRun
from remit.schemas.vault import key_name
from remit.storage.blobs import BlobStoreUnavailable
from remit.storage.subjects import Subject
from remit.streams.decider.blob_reads import ImpatientVault
from tests.kernel.scene import ALLOW_ALL, LEAD, SESSION, TASK, Scene, key, propose, tool, value
from tests.kernel.steps import KEY, claim, report
from tests.outage import WAYS, away, marked_vault, moved

AWAY = "blob_store_unavailable"
PAID_ONCE = '@id("once") forbid (principal, action, resource) when { context.session has paid };'
NOTES = '{"type": "object", "properties": {"paid": {"type": "boolean"}}}'
eachway = pytest.mark.parametrize("how", WAYS)


class Personal(Scene):
    """A session with a subject, so that every payload needs the store."""

    def __init__(self, *tools, **applied):
        super().__init__(*tools, **applied)
        self.blobs = self.vault.blobs
        self.subject = Subject(self.blobs, "test", "pat")
        self.key_id = self.subject.enrol()
        self.given(StartRun(TASK, key_id=self.key_id))

    def sealed(self, json):
        return self.vault.wrap(json, self.key_id)

    def proposal(self, step="step"):
        return Propose(TASK, 1, step, "refund", self.sealed({"cents": 5}))


def noting(**how):
    scene = Personal(policy=ALLOW_ALL + PAID_ONCE, notes_schema=NOTES, **how)
    scene.given(scene.proposal(), scene.proposal("second")).given(claim(), by=WORKER)
    return scene, report("done", notes=scene.sealed([["set", "paid", True]]))


@eachway
def test_an_approved_write_waits_and_is_granted_afterwards(how):
    scene = Personal()
    scene.given(scene.proposal())
    with away(scene.blobs, how):
        scene.when(claim(), by=WORKER).then_refused(AWAY).ordering("declined")
    assert scene.op().status == "approved"
    scene.at_next_timer().ordering("hint")
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


@eachway
def test_commands_that_need_no_blob_are_answered(how):
    scene = Personal()
    first, second = scene.proposal(), scene.proposal("second")
    scene.given(first)
    with away(scene.blobs, how):
        scene.when(second).then_refused(AWAY)
        scene.given(StartRun(TASK), propose(cents=5), session="neighbour")
        scene.given(Withdraw(KEY), by=LEAD)
    scene.given(second)


def test_a_key_that_nobody_erased_is_waited_for():
    scene = Personal()
    scene.given(scene.proposal())
    secret = scene.blobs.read(name := key_name(scene.key_id))
    scene.blobs.delete(name)
    scene.when(claim(), by=WORKER).then_refused("payload_missing")
    scene.when(Erase(scene.key_id, destroyed=True), by=LEAD).then_refused("payload_missing")
    scene.blobs.write(name, secret)
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


@eachway
def test_no_erasure_is_recorded_of_a_key_that_is_only_away(how):
    scene = Personal()
    with away(scene.blobs, how):
        scene.when(Erase(scene.key_id, destroyed=True), by=LEAD).then_refused(AWAY)


@eachway
def test_a_receipt_is_kept_and_its_notes_forbid_the_next_call(how):
    scene, receipt = noting()
    with away(scene.blobs, how):
        scene.when(receipt, by=WORKER).then(e.Executed, NotesPutOff)
        scene.restart()
        scene.after(60_000)
    scene.when(claim("second"), by=WORKER).then(NotesCaughtUp, e.Noted, e.Denied)
    assert scene.session().head.due_ms is None


def test_nothing_is_judged_while_notes_are_unread_though_it_needs_no_blob():
    scene = Scene(policy=ALLOW_ALL + PAID_ONCE, notes_schema=NOTES)
    scene.given(StartRun(TASK), propose(cents=5)).given(claim(), by=WORKER)
    large = scene.vault.wrap([["set", "paid", "x" * 40_000], ["set", "paid", True]])
    with away(scene.vault.blobs):
        scene.when(report("done", notes=large), by=WORKER).then(e.Executed, NotesPutOff)
        scene.when(propose(step="second", cents=5)).then_refused(AWAY)
    scene.at_next_timer().then(NotesCaughtUp, e.Noted)
    assert scene.when(propose(step="second", cents=5)).event(e.Denied).rule == "once"


def test_notes_too_large_to_read_close_the_session():
    scene = Scene(notes_schema=NOTES)
    scene.given(StartRun(TASK), propose(cents=5)).given(claim(), by=WORKER)
    huge = scene.vault.wrap([["set", "paid", "x" * 1_100_000]])
    scene.when(report("done", notes=huge), by=WORKER).then(e.Executed, e.Noted)
    scene.when(propose(step="second", cents=5)).then_refused("session_full")


def test_before_the_switch_a_receipt_with_notes_stays_on_the_topic():
    scene, receipt = noting(switched=False)
    with away(scene.blobs), pytest.raises(Unreadable):
        scene.when(receipt, by=WORKER)
    scene.restart()
    scene.when(receipt, by=WORKER).then(e.Executed, e.Noted)


def test_the_undo_of_a_task_goes_on_after_an_outage():
    scene = Personal(tool(undoable=True), tool("refund.undo"))
    for step in ("step", "second"):
        scene.given(scene.proposal(step))
        scene.given(claim(step), report("done", step=step), by=WORKER)
    scene.given(Undo(key("second"), whole_task=True), by=LEAD)
    undo = scene.op("second").undo
    scene.given(RequestLease(undo, "refund.undo-1", "claim"), by=WORKER)
    with away(scene.blobs):
        scene.when(Report(undo, 1, "done", value(None)), by=WORKER).then(e.Executed, UndoPutOff)
        assert scene.at_next_timer().refusals == [AWAY]
    scene.at_next_timer().then(UndoPutOff, e.UndoRequested, e.Proposed, e.Authorised, e.Dispatched)


def test_a_human_hears_once_of_a_read_that_waits_long():
    scene = Personal(tool(safety="read", receiver="none"))
    scene.change(Halted("all", "", "test")).given(scene.proposal()).change(Resumed("all", ""))
    with away(scene.blobs):
        events = [it for _ in range(2 * MAX_ORDERS) for it in scene.at_next_timer().events]
    (escalated,) = (event for event in events if isinstance(event, e.Escalated))
    assert "blob store" in scene.vault.open(escalated.reason)
    scene.at_next_timer().ordering("read")
    assert (scene.op(session=SESSION).status, scene.op().failures) == ("approved", 0)


def test_a_store_that_hangs_holds_a_decider_up_once(tmp_path, monkeypatch):
    blobs = marked_vault(tmp_path / "blobs").blobs
    vault, reads, released = ImpatientVault(blobs, timeout_s=0.05), [], threading.Event()
    monkeypatch.setattr(blobs, "read", lambda name: reads.append(name) or released.wait())
    with moved(tmp_path / "blobs"):
        for _ in range(3):
            with pytest.raises(BlobStoreUnavailable, match="no answer"):
                vault.key("k")
    released.set()
    assert len(reads) == 1
