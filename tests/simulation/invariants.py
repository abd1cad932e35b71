"""What must hold at the end of every run. Effects are counted at the receiver."""

from collections import Counter, defaultdict

from remit.kernel.state.rows import Releasing, Usage
from remit.kernel.state.session import Head
from remit.schemas import operations as e
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision
from remit.schemas.partitions import LIMIT
from tests.simulation.app import KINDS, LIMITED, TERMS, TOTAL
from tests.simulation.topics import LEAD, VAULT

_REPORTS = ("remit.Report", "remit.ReportProbe")


def check(topics, receiver, seen):
    ops = {key: op for (_, key), op in topics.ops.items()}
    at_most_one_effect_for_each_key(receiver)
    receipts_tell_the_truth(ops, receiver)
    limits_hold_and_leak_nothing(topics, receiver)
    totals_add_up(topics)
    grants = {}
    for commands, records in zip(topics.commands, topics.events, strict=True):
        decisions = [decode(record.value, Decision) for record in records]
        every_command_is_answered_once(commands, decisions)
        history = [(each, event) for each in decisions for event in events_of(each)]
        grants |= every_grant_was_permitted(history, topics.controls)
        seen.update(type(event).__name__ for _, event in history)
        seen["grant on an offer"] += sum("." in getattr(event, "claim", "") for _, event in history)
        assert not seen["DuplicateDetected"], "an incident was raised with no duplicate"
        seen.update(decision.refusal for decision in decisions if decision.refusal)
    nothing_is_sent_without_its_own_grant(grants, receiver)
    for replica in topics.replicas:
        assert not replica.store.untimed, f"a timer is missing or left: {replica.store.untimed[0]}"


def unfinished(topics):
    rows = (row for replica in topics.replicas for row in replica.store.rows.values())
    releases = [row for row in rows if isinstance(row, Releasing)]
    return releases + [op for op in topics.ops.values() if not op.is_final]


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
            assert (op.status == "executed") == (key in effects), f"false receipt: {op}"
        if key in effects and not op.is_notice:
            assert effects[key].cents == VAULT.open(op.args)["cents"], f"other arguments: {op}"


def limits_hold_and_leak_nothing(topics, receiver):
    paid = [effect for effect in receiver.effects if effect.kind in LIMITED and not effect.undoes]
    total = sum(effect.cents for effect in paid)
    assert total <= TOTAL.maximum, f"the limit is overshot: {total}"
    orders = [effect.order for effect in paid if effect.kind == "lookup"]
    assert len(orders) == len(set(orders)), f"once_per is broken: {orders}"
    rows = (r.store.get(LIMIT + TOTAL.name, Usage.kind, "ever") for r in topics.replicas)
    used = sum(row.used for row in rows if row)
    assert used == total, f"the limit counts {used}, and the receiver {total}"


def totals_add_up(topics):
    spent = Counter()
    for (session, _), op in topics.ops.items():
        if op.status == "executed" and op.tool in KINDS:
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
        for each in asked
        if each.outcome == "accepted" and each.command_type not in _REPORTS
    )
    assert max(obeyed.values(), default=1) == 1, f"obeyed twice: {obeyed.most_common(1)}"
    for each in decisions:
        assert each.refusal != "internal_error", f"a rule raised: {each}"
        did = {event.type for event in each.events} - {"remit.Rebuffed"}  # it only counts refusals
        assert each.outcome == "accepted" or not did, f"a refusal had events: {each}"
    for field in ("now_ms", "control_offset"):
        values = [getattr(each, field) for each in decisions]
        assert values == sorted(values), f"{field} went back"


def every_grant_was_permitted(history, controls):
    """Judge each grant again, without the kernel. Return the cents that each may send."""
    proposals, cents, approvers, facts, grants = {}, {}, defaultdict(set), {}, {}
    for decision, event in history:
        match event:
            case e.Proposed(key=key):
                assert key not in proposals, f"proposed twice: {event}"
                proposals[key], cents[key] = event, VAULT.open(event.args).get("cents", 0)
            case e.Edited(key=key):
                cents[key], approvers[key] = VAULT.open(event.args)["cents"], set()
            case e.FactsFetched(key=key):
                if facts.get(key) != event.facts:
                    approvers[key] = set()
                facts[key] = event.facts
            case e.Approved(key=key):
                assert decision.actor == LEAD.actor, f"{decision.actor} was let approve"
                approvers[key].add(decision.actor)
            case e.AttemptGranted(key=key):
                assert (key, event.attempt) not in grants, f"granted twice: {event}"
                grants[key, event.attempt] = cents[key]
                if (tool := proposals[key].tool) in KINDS:
                    control = controls[decision.control_offset]
                    terms = TERMS[control.applied.policy]
                    most = terms.most if approvers[key] else terms.unattended
                    assert 0 <= cents[key] <= most, f"policy forbids {cents[key]}: {event}"
                    halts = {("all", ""), ("agent", "support"), ("tool", tool)}
                    assert halts.isdisjoint(control.halts), f"granted in a halt: {event}"
    return grants


def nothing_is_sent_without_its_own_grant(grants, receiver):
    unspent = dict(grants)
    for request in receiver.requests:
        granted = unspent.pop((request.key, request.attempt), None)
        assert granted == request.cents, f"sent with no grant of its own: {request}"
