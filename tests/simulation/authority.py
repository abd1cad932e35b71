"""Each request that the receiver got, judged again without the kernel or Cedar.

The log is asked only when each attempt was granted, and which approvals had been accepted by then.
What they allowed comes from the diary, and what was sent from the receiver.
"""

from collections import defaultdict
from typing import NamedTuple

from remit.kernel.timing import CLOCK_SKEW_MS, DELIVERY_MS
from remit.schemas import operations as e
from remit.schemas.control import Revoked
from remit.schemas.formats import Switched
from tests.simulation.app import KINDS, TIP_TERMS, Release
from tests.simulation.diary import Card
from tests.simulation.receiver import TIMEOUT_S
from tests.simulation.topics import AGENT

FACTS_MAX_AGE_S = 10  # the default that the manual promises
# From a grant until its request leaves, by clocks that may each be off.
GRANT_LIFE_S = TIMEOUT_S + (DELIVERY_MS + 2 * CLOCK_SKEW_MS) / 1000


class Grant(NamedTuple):
    session: str
    tool: str
    at_ms: int
    control_offset: int
    proposers_key: str
    approvals: tuple  # the decisions that accepted them


def check(history, topics, receiver):
    diary, grants = topics.diary, grants_in(history)
    only_other_humans_approve(history, diary)
    a_fenced_run_withdraws_nothing(history, diary)
    for request in receiver.requests:
        grant = grants.pop((request.key, request.attempt), None)
        assert grant, f"sent with no grant of its own: {request}"
        if request.kind in KINDS and not request.undoes:
            halts = {("all", ""), ("agent", "support"), ("tool", grant.tool)}
            in_force = topics.controls[grant.control_offset].halts
            assert halts.isdisjoint(in_force), f"granted in a halt: {request}"
            it_is_what_policy_permits_or_was_approved(request, grant, diary)
            if request.kind == "lookup" and diary.in_force(Switched, grant.control_offset):
                its_facts_are_fresh(request, receiver)


def grants_in(history):
    proposals, approvals, grants = {}, defaultdict(list), {}
    for decision, event in history:
        match event:
            case e.Proposed(key=key):
                assert key not in proposals, f"proposed twice: {event}"
                proposals[key] = event.tool, decision.grant
            case e.Approved(key=key):
                approvals[key].append(decision)
            case e.AttemptGranted(key=key):
                assert (key, event.attempt) not in grants, f"granted twice: {event}"
                tool, by = proposals[key]
                when = decision.now_ms, decision.control_offset
                grants[key, event.attempt] = Grant(
                    decision.session, tool, *when, by, tuple(approvals[key])
                )
    return grants


def only_other_humans_approve(history, diary):
    for decision, event in history:
        if isinstance(event, e.Approved):
            barred = (AGENT, diary.users[decision.session].lower())
            assert decision.actor not in barred, f"{decision.actor} was let approve"


def a_fenced_run_withdraws_nothing(history, diary):
    for decision, event in history:
        if isinstance(event, e.Withdrawn) and diary.in_force(Switched, decision.control_offset):
            assert decision.actor != AGENT, f"withdrawn by a fenced run: {event}"


def it_is_what_policy_permits_or_was_approved(request, grant, diary):
    release = diary.in_force(Release, grant.control_offset)[-1]
    terms, tip = release.terms, request.tip if release.has_newer_rules else 0
    revoked = {change.key_id for change in diary.in_force(Revoked, grant.control_offset)}
    assert grant.proposers_key not in revoked, f"sent on a revoked agent's word: {request}"
    is_permitted = 0 <= request.cents <= terms.most and tip <= TIP_TERMS.most
    assert is_permitted, f"policy forbids it: {request}"
    is_small = request.cents <= terms.unattended and tip <= TIP_TERMS.unattended
    if is_small or (release.has_newer_rules and grant.session in diary.delegated):
        return
    assert grant.approvals, f"policy forbids it with no approval: {request}"
    sent = Card(request.order, request.cents, request.tip, request.price)
    keys = {each.grant for each in grant.approvals if diary.cards[each.command_id] == sent}
    assert keys, f"it is not what was approved: {request}"
    assert keys - revoked, f"sent on a revoked approver's word: {request}"


def its_facts_are_fresh(request, receiver):
    reads = receiver.reads[request.order, request.price]
    age_s = request.at_s - max(at_s for at_s in reads if at_s <= request.at_s)
    assert age_s <= FACTS_MAX_AGE_S + GRANT_LIFE_S, f"stale facts ({age_s:.0f} s): {request}"
