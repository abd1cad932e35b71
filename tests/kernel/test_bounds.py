"""One session cannot stall another: what a command causes is bounded in size and in work."""

import json
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from remit.kernel.app_events import as_stored
from remit.kernel.drafting import bounds
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.session import Seen
from remit.schemas import operations as e
from remit.schemas.budgets import AgentSpec, Budget, Spend
from remit.schemas.codec import unpack
from remit.schemas.control import Granted, Halted, Limit
from remit.schemas.errors import RefusalError
from remit.schemas.intents import Approve, Propose, Reject, Report, ReportFacts, RequestLease, Undo
from remit.schemas.keys import WORKER, Purpose
from remit.schemas.partitions import Describe, Greet, ReportBreaker, Snoozed
from remit.schemas.provenance import Rehearse, Rehearsed
from remit.schemas.stops import AskHuman, EndTask, ExtendTask, TaskEnded, WorkDeferred
from remit.schemas.tasks import Complete, Journal, StartRun, TaskCompleted
from remit.schemas.verdicts import Dossier, ReportVerdict, TurnPage
from tests.kernel.scene import AGENT, CENTS, LEAD, SESSION, TASK, Scene, key, propose, tool, value
from tests.kernel.steps import FACTS, KEY, TIERS, claim, report

KAFKA_BYTES = 1_000_000 - 100  # librdkafka's `message.max.bytes`, less a record's framing
WIDE = Budget(depth=8, children=1000, repeats=10**6)
EIGHT = json.dumps(list("abcdefgh"))
NOTE = value("n" * 27_000)


class Measured(Scene):
    """It fails as Kafka's producer would, and one task has been started."""

    def __init__(self, *tools, budget=WIDE, verifier=None, **more):
        super().__init__(*tools, agents=(AgentSpec(budget=budget, verifier=verifier),), **more)
        self.given(StartRun(TASK))

    def restart(self):
        then, turn = super().restart(), self._partition.turn
        self.largest = 0

        def measured(*args, **how):
            self.batch = batch = turn(*args, **how)
            for record in batch.decisions + batch.orders + batch.commands:
                size = len(record.key) + len(record.value) + len(record.signature)
                self.largest = max(self.largest, size)
            assert self.largest <= KAFKA_BYTES
            return batch

        self._partition.turn = measured
        return then

    def events_until_idle(self):
        events = []
        while (then := self.after(0)).decisions:
            events += then.events
        return events


def padded(json, size=227_000):
    """A payload's list of redactions is the one part that can fill a command."""
    return replace(value(json), redactions=("r" * 250,) * (size // 252))


def child(name, parent=TASK):
    return StartRun(name, parent=parent, parent_run=1)


def cancel(note=NOTE, task=TASK):
    return EndTask("support", task, "cancelled", note)


def of(kind, events):
    return [event for event in events if type(event) is kind]


def written(scene, step, name="refund", args=None, result=None):
    scene.given(Propose(TASK, 1, step, name, args or value({"cents": 5})))
    done = Report(key(step), 1, "done", result or value(None))
    return scene.given(claim(step, f"{name}-1"), done, by=WORKER)


@pytest.mark.parametrize("switched", [True, False])
def test_forty_descendants_are_cancelled_at_once_and_a_long_note_is_recorded_once(switched):
    scene = Measured(switched=switched).given(*(child(f"c{n}") for n in range(40)))
    ended = scene.when(cancel(), by=LEAD).then(*[TaskEnded] * 41).events
    assert [(it.task, it.note) for it in ended if it.note] == [(TASK, NOTE)]


def test_a_short_note_is_on_each_descendant():
    ended = Measured().given(child("c")).when(cancel(value("why")), by=LEAD).events
    assert [(it.task, it.note) for it in ended] == [("c", value("why")), (TASK, value("why"))]


def test_a_large_tree_ends_in_steps_and_nothing_in_it_is_sent_or_committed_meanwhile():
    scene = Measured(policy=TIERS, verifier="check")
    names = [f"{n:04}".ljust(256, "\N{GRINNING FACE}") for n in range(600)]
    scene.given(*map(child, names), child("1", names[-1]))
    scene.given(*(child(str(depth + 1), str(depth)) for depth in range(1, 7)))
    scene.given(*(Propose("7", 1, f"{n}", "refund", value({"cents": 500})) for n in range(300)))
    scene.given(Propose("7", 1, "unsent", "refund", value({"cents": 5})))
    scene.given(Complete(names[-2], 1, value("done"), value("state")))

    first = scene.when(cancel(), by=LEAD).events
    assert (first[-2].task, type(first[-1])) == (TASK, WorkDeferred)
    assert not scene.session().get(Task, row_key("support", "7")).ended
    denied = scene.when(RequestLease(key("unsent", task="7"), "refund-1", "claim"), by=WORKER)
    assert denied.then(e.Denied).ordering("declined").events[0].rule == "task-ended"
    passed = ReportVerdict("support", names[-2], 1, "passed", None, None)
    scene.when(passed, by=WORKER).then_refused("stale_report")

    events = first + scene.restart().events + scene.events_until_idle()
    assert Counter(it.task for it in of(TaskEnded, events)) == Counter([TASK, *names, *"1234567"])
    assert len(of(e.Withdrawn, events)) == 300
    assert scene.store.next_due_ms is None


def test_before_the_switch_a_tree_too_large_for_one_decision_is_refused_whole():
    scene = Measured(switched=False)
    scene.given(*(child(f"{n:04}".ljust(256, "\N{GRINNING FACE}")) for n in range(1000)))
    scene.when(cancel(), by=LEAD).then_refused("not_upgraded")


def parked(count):
    """Each waited for its facts, and by then the task had no money left."""
    dear = tool(facts_schema=FACTS, cost="facts.price", safety="read")
    scene = Measured(dear, budget=replace(WIDE, money=0))
    scene.given(*(propose(step=f"{n}", cents=n) for n in range(count)))
    prices = (ReportFacts(key(f"{n}"), 1, "done", value({"price": 1})) for n in range(count))
    return scene.given(*prices, by=WORKER)


def test_an_extension_takes_up_every_parked_call_in_steps():
    scene = parked(300)
    first = scene.when(ExtendTask("support", TASK, Spend(money=300)), by=LEAD).events
    assert 0 < len(of(e.FactsOrdered, first)) < 300
    ordered = of(e.FactsOrdered, first + scene.events_until_idle())
    assert [it.key for it in ordered] == [key(f"{n}") for n in range(300)]


def test_a_second_extension_does_not_forget_what_the_first_left():
    scene, more = parked(300), ExtendTask("support", TASK, Spend(money=300))
    first = scene.when(more, by=LEAD).events
    scene.when(AskHuman(TASK, 1, value("?")))
    events = first + scene.when(more, by=LEAD).events + scene.events_until_idle()
    assert len(of(e.FactsOrdered, events)) == 300


def test_a_cancel_withdraws_every_parked_call():
    scene = parked(300)
    events = scene.when(cancel(), by=LEAD).events + scene.events_until_idle()
    assert len(of(e.Withdrawn, events)) == 300


def test_five_large_proposals_get_their_verdict():
    scene = Measured(verifier="check")
    for n in range(5):
        written(scene, f"{n}", args=padded({"cents": n}), result=padded(n))
    (order,) = scene.when(Complete(TASK, 1, padded("done"))).orders
    dossier = unpack(order.brief, Dossier)
    assert [scene.vault.open(it.result) for it in dossier.receipts] == [4, 3, 2, 1, 0]
    assert scene.when(ReportVerdict("support", TASK, 1, "passed", None, None), by=WORKER).event(
        TaskCompleted
    )


def test_the_search_for_a_write_to_undo_goes_on_in_steps(monkeypatch):
    monkeypatch.setattr(bounds, "STEP_WORK", 4 * bounds.ROW_WORK)
    scene = written(Measured(tool(undoable=True), tool("refund.undo"), tool("mail")), "step")
    for n in range(10):
        written(scene, f"{n}", "mail")
    scene.when(Undo(KEY, whole_task=True), by=LEAD).then(WorkDeferred)
    (undo,) = of(e.Proposed, scene.events_until_idle())
    assert (undo.undoes, undo.proposer) == (KEY, LEAD)


def limited(name, **spec):
    return tool(name, limits=tuple(Limit(f"{n}".ljust(200, "x"), 9) for n in range(1500)), **spec)


def test_a_decision_too_large_for_kafka_is_refused_and_its_neighbour_is_answered():
    scene = Measured(limited("refund"))
    then = scene.receives(scene.record(propose(cents=5)), scene.record(Describe(), session="next"))
    assert [it.refusal for it in then.decisions] == ["decision_too_large", None]
    assert (scene.session().find(Op, KEY), scene.mail) == (None, [])


@pytest.mark.parametrize("switched", [True, False])
def test_a_receipt_is_kept_though_what_follows_from_it_is_too_large(switched):
    undos = limited("refund.undo"), tool("mail.undo")
    scene = Measured(tool(undoable=True), tool("mail", undoable=True), *undos, switched=switched)
    written(written(scene, "step"), "mail", "mail").given(Undo(KEY, whole_task=True), by=LEAD)
    undo = scene.op("mail").undo
    scene.given(
        RequestLease(undo, "mail.undo-1", "claim"), Report(undo, 1, "done", value(1)), by=WORKER
    )
    assert scene.session().get(Op, undo).status == "executed"
    put_off = [it.code for it in of(Snoozed, scene.events_until_idle())]
    assert put_off == ["decision_too_large"] * switched


def test_a_megabyte_of_notes_fills_the_session_and_costs_no_receipt():
    scene = Measured().given(propose(cents=5)).given(claim(), by=WORKER)
    notes = scene.vault.wrap([["add", "seen", f"{n:0200}"] for n in range(4800)])
    scene.when(report("done", notes=notes), by=WORKER).then(e.Executed, e.Noted)
    scene.when(propose(step="next", cents=5)).then_refused("session_full")


def test_the_largest_order_fits_with_a_signature_for_every_worker_key(monkeypatch):
    longest = f"system:{'w' * 128}:{'9' * 9}"
    signature = Scene().keyring.key(longest).sign(Purpose.ORDER, "test", b"")
    signatures = bounds.MAX_WORKER_KEYS * (len(signature) + 1)
    assert bounds.MAX_ORDER_BYTES + signatures + 4 * 256 <= KAFKA_BYTES

    monkeypatch.setattr(bounds, "MAX_WORKER_KEYS", 2)
    scene = Measured()
    for n in (2, 3):
        scene.change(Granted(key_id=f"{WORKER}:{n}", roles=("worker",)), by="system:root")
    scene.given(propose(cents=5))
    signers = [it.split()[1].decode() for it in scene.batch.orders[0].signature.split(b",")]
    assert signers == [f"{WORKER}:2", f"{WORKER}:3"]


def test_a_worker_is_greeted_however_many_breakers_the_last_one_tripped():
    scene, where = Measured(), {"by": WORKER, "session": "_partition/0"}
    names = (f"{n:04}".ljust(256, "\N{GRINNING FACE}") for n in range(1000))
    scene.given(*(ReportBreaker(name, "call", True) for name in names), Greet(), **where)


def test_a_change_too_large_for_kafka_is_refused_before_it_is_sent():
    with pytest.raises(RefusalError, match="oversized: a change may take 990,000 bytes"):
        Scene().change(Halted("all", "", "why" * 340_000))


def test_a_turn_leaves_commands_and_timers_to_the_next_once_it_is_large(monkeypatch):
    scene = Measured().given(*(propose(step=f"{n}", cents=n) for n in range(3)))
    monkeypatch.setattr(bounds, "TURN_BYTES", 1)
    assert len(scene.receives(*(scene.record(Describe()) for _ in range(3))).decisions) == 1
    assert len(scene.batch.unread) == 2
    woken = [scene.after(wait_ms).event(e.Dispatched).key for wait_ms in (5_000, 0, 0)]
    assert sorted(woken) == sorted(key(f"{n}") for n in range(3))


def test_a_command_that_expires_too_late_is_remembered_for_a_day():
    scene = Measured()
    record = scene.record(Describe(), id="far", life_ms=10**15)
    scene.receives(record).then_refused("expiry_too_far")
    assert scene.receives(record).decisions[0].outcome == "duplicate"
    scene.restart()
    assert scene.session().get(Seen, row_key(AGENT, "far")).forget_ms == scene.now_ms + 86_400_000


def test_a_large_argument_that_no_rule_reads_does_not_count_against_the_search_for_approvers():
    rows = {"type": "array", "items": json.loads(CENTS)}
    schema = json.loads(CENTS) | {"properties": {"cents": {"type": "integer"}, "rows": rows}}
    needs = f"context.args.cents > 0 && context.approvals.containsAll({EIGHT})"
    policy = f'permit (principal, action == Action::"refund", resource) when {{ {needs} }};'
    scene = Measured(tool(args_schema=json.dumps(schema)), policy=policy)
    args = scene.vault.wrap({"cents": 1, "rows": [{"cents": n} for n in range(12_000)]})
    assert len(scene.when(Propose(TASK, 1, "step", "refund", args)).event(e.Held).roles) == 8


def forecasts(condition):
    policy = f"permit (principal, action, resource) when {{ {condition} }};"
    scene, calls = Measured(policy=policy), [{"tool": "refund", "args": {"cents": 1}}] * 50
    answer = scene.when(Rehearse(TASK, 1, value(calls))).event(Rehearsed)
    return scene.vault.open(answer.forecasts)


def test_a_dry_run_of_fifty_calls_under_eight_roles_forecasts_them_all():
    found = forecasts(f"context.approvals.containsAll({EIGHT})")
    assert [(it["verdict"], len(it["approvals"])) for it in found] == [("hold", 8)] * 50


def test_a_dry_run_says_unknown_of_the_calls_that_it_had_no_work_left_for():
    found = forecasts(f"context.approvals == {EIGHT}")
    assert (found[0]["verdict"], found[-1]["verdict"]) == ("hold", "unknown")
    assert "shorter" in found[-1]["reason"]


@pytest.mark.parametrize("seed", range(3))
def test_no_command_within_the_limits_makes_a_record_too_large_or_needs_the_backstop(seed):
    dice = random.Random(seed)
    tools = tool(undoable=True, cost="cents"), tool("refund.undo"), tool("look", facts_schema=FACTS)
    policy = TIERS + 'permit (principal, action, resource) unless { action == Action::"refund" };'
    notify = tool("remit.notify", args_schema="{}")
    scene = Measured(*tools, notify, policy=policy, verifier="v", budget=replace(WIDE, money=2_000))
    tasks, orders, seen = [TASK], [], Counter()

    def name():
        return f"{dice.random()}".ljust(256, "\N{GRINNING FACE}")

    def large(json=None, share=1):
        json = "t" * 32_000 if json is None else json
        return padded(json, dice.choice([0, 220_000, 220_000]) // share - 32_000 * (share - 1))

    def from_an_agent(task):
        args = large({"cents": dice.choice([5, 5, 500]), "text": "t" * 32_000})
        call = Propose(task, 1, name(), dice.choice(["refund", "refund", "look"]), args)
        done = Complete(task, 1, large(share=2), large(share=2))
        entry, question = Journal(task, 1, name(), large()), AskHuman(task, 1, large())
        if task == TASK:  # it must outlive the others
            return dice.choice([call, child(name())])
        return dice.choices([call, child(name(), task), done, entry, question], [6, 2, 3, 1, 1])[0]

    def from_a_human(task):
        choices = [ExtendTask("support", task, Spend(money=500), note=large())]
        choices += [cancel(large(), task)] * (task != TASK)
        for op in (it for it in scene.store.rows.values() if type(it) is Op):
            if op.status == "pending":
                edit = large({"cents": 400, "text": "e" * 32_000})
                choices += [Approve(op.key, op.binding, args=edit), Reject(op.key, large())]
            elif op.status == "executed" and op.tool == "refund":
                choices.append(Undo(op.key, whole_task=dice.random() < 0.5))
        return dice.choice(choices)

    def from_a_worker(order):
        if order.kind == "verify":
            dossier = unpack(order.brief, Dossier)
            about = "support", order.task, dossier.claim
            verdict = ReportVerdict(*about, "passed", large(share=2), large(share=2))
            return TurnPage(*about, dossier.rest) if dossier.rest else verdict
        if order.kind == "facts":
            return ReportFacts(order.key, order.attempt, "done", large({"price": 1}))
        if order.kind == "grant":
            return Report(order.key, order.attempt, dice.choice(["done"] * 5 + ["retry"]), large())
        return RequestLease(order.key, order.tool_version, name())

    def take(then):
        assert not {"oversized", "decision_too_large", "internal_error"} & set(then.refusals)
        orders.extend(it for it in then.orders if it.kind not in ("declined", "probe"))
        for event in then.events:
            stored = as_stored(event)
            assert len(stored.type) + len(stored.body) + 10 <= bounds.size_of(event)
            seen[type(event)] += 1
        return not then.refusals

    for _ in range(160):
        if orders and dice.random() < 0.9:
            take(scene.when(from_a_worker(orders.pop(0)), by=WORKER))
        elif dice.random() < 0.25:
            take(scene.when(from_a_human(dice.choice(tasks)), by=LEAD))
            take(scene.after(600))
        elif take(scene.when(intent := from_an_agent(dice.choice(tasks)))):
            tasks += [intent.task] * (type(intent) is StartRun)
    take(scene.when(cancel(large()), by=LEAD))
    scene.events_until_idle()
    assert seen[e.Executed] and seen[TaskEnded] and scene.largest > 250_000
    rows = (row for (session, *_), row in scene.store.rows.items() if session == SESSION)
    assert all(row.is_finished for row in rows if type(row) is Task)
