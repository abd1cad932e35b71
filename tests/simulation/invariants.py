"""What must hold at the end of every run. Effects are counted at the receiver."""

from collections import Counter
from itertools import chain

from remit.kernel.state.rows import Releasing, Usage
from remit.kernel.state.session import Head
from remit.outbox.tool_runner import UNRECORDED
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision
from remit.schemas.formats import Switched
from remit.schemas.operations import Proposed
from remit.schemas.partitions import LIMIT
from remit.schemas.waits import Deferred
from tests.simulation import authority, sagas, waits
from tests.simulation.app import KINDS, LIMITED, TOTAL, kind_of
from tests.simulation.diary import Card
from tests.simulation.topics import VAULT

_REPORTS = ("remit.Report", "remit.ReportProbe", "remit.ReportSettlement")  # they never expire
_TELL_A_HUMAN = {"remit.TaskStopped", "remit.Snoozed"}  # so even a refusal may bring a notice


def check(topics, receiver, watcher, seen):
    logs = [[decode(record.value, Decision) for record in records] for records in topics.events]
    everything = [decision for decisions in logs for decision in decisions]
    history = [(each, event) for each in everything for event in events_of(each)]
    topics.witness.check(chain(*topics.events), everything, history)
    watcher.check(everything)
    ops = {key: op for (_, key), op in topics.ops.items()}
    at_most_one_effect_for_each_key(receiver)
    receipts_tell_the_truth(ops, receiver)
    limits_hold_and_leak_nothing(topics, receiver)
    totals_add_up(topics)
    an_outage_ends_no_work(ops, receiver, topics.diary)
    for commands, decisions in zip(topics.commands, logs, strict=True):
        every_command_is_answered_once(commands, decisions)
    seen.update(decision.refusal for decision in everything if decision.refusal)
    seen["direct command"] += sum(bool(record.command) for record in chain(*topics.events))
    another_spelling_is_no_conflict(history, topics.diary)
    authority.check(history, topics, receiver)
    sagas.check(history, topics, receiver)
    waits.check(history, receiver)
    seen.update(type(event).__name__ for _, event in history)
    seen.update(f"{op.status} by {op.rule}" for op in ops.values() if op.rule)
    seen.update(f"waited on {it.rule}" for _, it in history if isinstance(it, Deferred))
    seen["grant on an offer"] += sum("." in getattr(event, "claim", "") for _, event in history)
    assert not seen["DuplicateDetected"], "an incident was raised with no duplicate"
    for replica in topics.replicas:
        assert not replica.store.untimed, f"a timer is missing or left: {replica.store.untimed[0]}"


def unfinished(topics):
    rows = [row for replica in topics.replicas for row in replica.store.rows.values()]
    releases = [row for row in rows if isinstance(row, Releasing)]
    return releases + sagas.unfinished(rows) + [op for op in topics.ops.values() if not op.is_final]


def at_most_one_effect_for_each_key(receiver):
    counts = Counter(effect.key for effect in receiver.effects)
    twice = [effect for effect in receiver.effects if counts[effect.key] > 1]
    assert not twice, f"duplicate effect: {twice}"
    undone = [effect.undoes for effect in receiver.effects if effect.undoes]
    assert len(undone) == len(set(undone)), "duplicate effect: a write was undone twice"
    assert set(undone) <= counts.keys(), "a write that never happened was undone"


def receipts_tell_the_truth(ops, receiver):
    effects = {effect.key: effect for effect in receiver.effects}
    for key, op in ops.items():
        if op.safety != "read" and not (op.is_notice and op.status == "failed"):
            has_landed = op.status in ("executed", "bounced")
            assert has_landed == (key in effects), f"false receipt: {op}"
        if key in effects and not op.is_notice:
            assert effects[key].cents == VAULT.open(op.args)["cents"], f"other arguments: {op}"


def limits_hold_and_leak_nothing(topics, receiver):
    paid = [effect for effect in receiver.effects if effect.kind in LIMITED and not effect.undoes]
    total = sum(effect.cents for effect in paid)
    assert total <= TOTAL.maximum, f"the limit is overshot: {total}"
    orders = [effect.order for effect in paid if effect.kind == "lookup"]
    assert len(orders) == len(set(orders)), f"an order was paid twice: {orders}"
    rows = (r.store.get(LIMIT + TOTAL.name, Usage.kind, "ever") for r in topics.replicas)
    used = sum(row.used for row in rows if row)
    assert used == total, f"the limit counts {used}, and the receiver {total}"


def totals_add_up(topics):
    spent = Counter()
    for (session, _), op in topics.ops.items():
        if op.status == "executed" and kind_of(op.tool) in KINDS and not op.undoes:
            spent[session] += VAULT.open(op.args)["cents"]
    for replica in topics.replicas:
        for (session, _, _), row in replica.store.rows.items():
            if isinstance(row, Head):
                assert (row.in_flight, row.spent) == (0, spent[session]), f"wrong totals: {row}"


def every_command_is_answered_once(commands, decisions):
    asked = [each for each in decisions if each.command_offset is not None]
    assert [each.command_offset for each in asked] == list(range(len(commands))), "unanswered"
    obeyed = Counter(
        (each.session, each.actor, each.command_id)
        for each in decisions
        if each.outcome == "accepted" and each.command_type not in _REPORTS
    )
    assert max(obeyed.values(), default=1) == 1, f"obeyed twice: {obeyed.most_common(1)}"
    for each in decisions:
        assert each.refusal != "internal_error", f"a rule raised: {each}"
        did = {event.type for event in each.events} - {"remit.Rebuffed"}  # it only counts refusals
        is_inert = not did or did & _TELL_A_HUMAN
        assert each.outcome == "accepted" or is_inert, f"a refusal had events, {did}: {each}"
    for field in ("now_ms", "control_offset"):
        values = [getattr(each, field) for each in decisions]
        assert values == sorted(values), f"{field} went back"


def another_spelling_is_no_conflict(history, diary):
    """For calls that were first made after the switch."""
    one_call = set()
    for decision, event in history:
        if isinstance(event, Proposed) and diary.in_force(Switched, decision.control_offset):
            one_call |= {event.key} - diary.altered
        elif decision.refusal == "key_conflict":
            key = diary.proposals[decision.command_id]
            assert key not in one_call, f"another spelling was a conflict: {decision}"


def an_outage_ends_no_work(ops, receiver, diary):
    """Each operation that came to nothing did so for a cause that is not the blob store."""
    sent = {request.key for request in receiver.requests}
    for key, op in ops.items():
        if op.is_notice or (op.undoes and kind_of(op.tool) == "lookup"):
            continue  # a release that renames its field strands that undo, and the admin accepts it
        call, ending = Card.of(VAULT.open(op.args), None), f"{op.rule}, {VAULT.open(op.reason)}"
        if op.status == "denied" and op.rule == "evaluation-error":
            assert call.cents < 0, f"ended for no cause: {key}, {ending}"
        elif op.status == "failed" and key not in sent | diary.given_up:
            had_no_facts = call.order.upper() in receiver.failed_reads
            assert had_no_facts, f"ended for no cause: {key}, {ending}"
        elif op.status == "executed":
            assert UNRECORDED not in str(VAULT.open(op.result)), f"its result was lost: {op}"
