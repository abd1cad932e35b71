"""A key that names only some sessions, a locked halt, and who may read a limit."""

import itertools

import pytest

from remit.policy.control.grants import Grant
from remit.schemas.control import Applied, Granted, Halted, Limit, Rename, Resumed, Revoked
from remit.schemas.erasure import Erase
from remit.schemas.errors import RefusalError
from remit.schemas.intents import Withdraw
from remit.schemas.keys import WORKER
from remit.schemas.operations import Withdrawn
from remit.schemas.partitions import Describe, Described
from remit.schemas.provenance import LimitRead, ReadLimit
from remit.schemas.rollout import (
    AgentShadowed,
    ImportRun,
    PolicyPromoted,
    PolicyRolledBack,
    PolicyStaged,
)
from remit.schemas.tasks import StartRun
from tests.kernel.scene import ADMIN, AGENT, CLERK, LEAD, TASK, Scene, propose, tool, value
from tests.kernel.steps import KEY, TIERS

EU = "human:eu"
ITS_OWN = {"roles": ("*",), "sessions": ("eu-*", "*-eu")}


def region(*tools, **how):
    return Scene(*tools, **how).grant(EU, **ITS_OWN)


@pytest.mark.parametrize(
    "change",
    [
        Halted("all"),
        Halted("agent", "support"),
        Halted("tool", "refund"),
        Resumed("all"),
        Applied(app="test", policy="", tools=()),
        PolicyStaged("", 100),
        PolicyPromoted("any"),
        PolicyRolledBack(),
        AgentShadowed("support", True),
        Granted(key_id=f"{EU}:1", roles=("*",)),
        Granted(key_id=f"{EU}:2", sessions=("*",)),
        Granted(key_id=f"{EU}:2", sessions=("eu-1", "e*")),
        Granted(key_id=f"{EU}:2", sessions=("eu-1",), account="someone's"),
        Granted(key_id="agent:new:1"),
        Granted(key_id="system:worker:2", roles=("worker",), sessions=("eu-1",)),
        Granted(key_id=f"{ADMIN}:1", sessions=("eu-1",)),
        Granted(key_id=f"{ADMIN}:999999999", sessions=("eu-1",)),
        Revoked(f"{ADMIN}:1"),
        Revoked(f"{AGENT}:1"),
    ],
    ids=repr,
)
def test_a_confined_key_changes_nothing_beyond_its_sessions(change):
    with pytest.raises(RefusalError, match="session_not_granted"):
        region().change(change, by=EU)


def test_a_confined_admin_makes_and_revokes_keys_within_their_sessions():
    terms = Granted(key_id="agent:paris:1", sessions=("eu-fr-*", "*-eu", "eu-7"))
    scene = region().change(terms, by=EU).change(Revoked(terms.key_id), by=EU)
    assert terms.key_id in scene.control.revoked


def test_a_key_encloses_no_other_that_names_a_session_which_it_does_not():
    def spelt(letters):
        return ["".join(it) for n in (1, 2, 3) for it in itertools.product(letters, repeat=n)]

    patterns = [*spelt("a_*?"), "[ab]*", "[!a]*", "a[b_]"]
    keys = [Grant(Granted(key_id=f"{EU}:1", sessions=(each,))) for each in patterns]
    named = {key: set(filter(key.names_session, spelt("ab_"))) for key in keys}
    enclosed = [(a, b) for a in keys for b in keys if a.is_confined and a.encloses(b)]
    assert len(enclosed) > len(keys)
    assert [(a.terms, b.terms) for a, b in enclosed if not named[b] <= named[a]] == []


def test_a_star_names_every_session():
    scene = Scene().grant(EU, roles=("operator",), sessions=("eu-*", "*"))
    assert scene.change(Halted("all"), by=EU).control.halts


def test_a_confined_keys_halt_from_before_the_switch_holds_after_it():
    scene = region(switched=False).change(Halted("all"), by=EU).switch()
    with pytest.raises(RefusalError, match="session_not_granted"):
        scene.change(Resumed("all"), by=EU)
    assert scene.control.is_halted("support", "refund")


def test_any_operator_lifts_an_admins_halt_unless_it_is_locked():
    assert not Scene().change(Halted("all")).change(Resumed("all"), by=LEAD).control.halts

    locked = Halted("all", reason="A key was stolen.", locked=True)
    scene = Scene().change(locked).change(Halted("all", reason="Deploying."), by=LEAD)
    for change in Resumed("all"), Halted("all", locked=True):
        with pytest.raises(RefusalError, match="role_not_granted"):
            scene.change(change, by=LEAD)
    assert list(scene.control.halts.values()) == [locked]
    assert not scene.change(Resumed("all")).control.halts


@pytest.mark.parametrize(
    ("intent", "session"),
    [
        (Describe(), "us-1"),
        (ImportRun(value({})), "_import/run-eu"),
        (Erase("key-eu"), "_erasure/key-eu"),
        (Erase("key-eu"), "eu-1"),
    ],
)
def test_a_confined_key_commands_nothing_beyond_its_sessions(intent, session):
    region().when(intent, by=EU, session=session).then_refused("session_not_granted")


def test_a_confined_key_still_serves_its_own_sessions():
    region().when(Describe(), by=EU, session="eu-1").then(Described)


def test_the_human_for_whom_a_call_was_made_withdraws_it_only_in_their_sessions():
    scene = region(policy=TIERS).given(StartRun(TASK), on_behalf_of=EU).given(propose(cents=500))
    scene.when(Withdraw(KEY), by=EU).then_refused("session_not_granted")
    scene.grant(EU).when(Withdraw(KEY), by=EU).then(Withdrawn)


@pytest.mark.parametrize(
    ("by", "session", "is_told"),
    [
        (AGENT, "_limit/refunds", True),
        (AGENT, "_limit/each/0123", True),
        (AGENT, "_limit/refunds/0123", False),
        (AGENT, "_limit/wires-eu", False),
        (CLERK, "_limit/wires-eu", True),
        (EU, "_limit/wires-eu", False),
        (WORKER, "_limit/refunds", False),
    ],
)
def test_a_limits_usage_is_told_to_who_could_draw_on_it_or_may_see_it(by, session, is_told):
    refund = tool(limits=(Limit("refunds", 9), Limit("each", 1, by="cents")))
    scene = region(refund, tool("wire", limits=(Limit("wires-eu", 9),)))
    answer = scene.grant(AGENT, tools=("refund",)).when(ReadLimit("ever"), by=by, session=session)
    assert answer.events == [LimitRead("ever", 0)] * is_told


def test_an_agent_is_still_told_of_a_limit_that_was_renamed():
    scene = Scene(tool(limits=(Limit("old", 9),)))
    renamed = tool(version="refund-2", limits=(Limit("new", 9),))
    scene.apply(tools=(renamed,), renames=(Rename("limit", "old", "new"),))
    scene.when(ReadLimit("ever"), session="_limit/old").then(LimitRead)
