"""key, plan, apply, halt and resume."""

import re
from pathlib import Path

import pytest

import remit
from tests.cli.terminal import DESK, Terminal
from tests.cluster import environment

POLICY = Path(__file__).with_name("desk.cedar")
PRODUCTION = {"REMIT_DEV": "false", "REMIT_ROOT_SECRET": ""}


def test_plan_names_each_tools_promise_and_creates_nothing(settings):
    cli = Terminal(environment(settings))
    planned = cli.text("plan", DESK)
    assert "+ mail external at most once + pay external at most once" in planned
    assert '+ @id("small")' in planned
    assert "has no topics" in cli.error("key", "list")


def test_an_applied_policy_is_obeyed_by_the_very_next_command(desk, session, tmp_path):
    (looser := tmp_path / "looser.cedar").write_text(POLICY.read_text().replace("10 }", "20 }"))
    applied = desk.remit.json("apply", DESK, DESK_POLICY=str(looser))
    try:
        assert (applied["acknowledged"], applied["tools"]) == (True, [])
        assert [line for line in applied["policy_diff"] if line[0] in "+-"] == [
            "-when { context.args.cents <= 10 };",
            "+when { context.args.cents <= 20 };",
        ]
        assert isinstance(desk.submit(session, "pay", cents=15), remit.Done)
    finally:
        desk.remit("apply", DESK)


def test_an_apply_that_was_void_does_not_make_the_next_look_needless(desk, session, tmp_path):
    (looser := tmp_path / "looser.cedar").write_text(POLICY.read_text().replace("10 }", "30 }"))
    key = desk.remit("key", "human:deployer", "--role", "admin").strip()
    env = PRODUCTION | {"DESK_POLICY": str(looser)}
    mistyped = key[:-64] + "0" * 64
    assert "bad_signature" in desk.remit.error("apply", DESK, REMIT_KEY=mistyped, **env)
    desk.remit("apply", DESK, REMIT_KEY=key, **env)
    try:
        assert isinstance(desk.submit(session, "pay", cents=25), remit.Done)
    finally:
        desk.remit("apply", DESK)


def test_a_key_does_what_it_was_granted_until_it_is_revoked(desk, session):
    terms = ["--tool", "pay", "--session", "ticket-*", "--org", "acme", "--expires", "2h"]
    token = desk.remit("key", "agent:temp", *terms)
    assert re.fullmatch(r"agent:temp:1:[0-9a-f]{64}\n", token)
    assert "only_humans_supervise" in desk.remit.error("apply", DESK, REMIT_KEY=token, **PRODUCTION)

    with desk.client.using(token).task(session) as run:
        assert run.step("a").call("pay", cents=1) == 1
        assert isinstance(run.step("b").submit("mail"), remit.Denied)
        assert token.strip() not in desk.remit("key", "revoke", token)
        with pytest.raises(remit.RefusalError, match="key_revoked"):
            run.step("c").call("pay", cents=1)
    listed = desk.remit.text("key", "list")
    assert "agent:temp:1 revoked tools pay; sessions ticket-*; org acme; until 20" in listed


def test_no_key_is_made_from_the_wrong_root_secret(desk):
    error = desk.remit.error("key", "agent:x", REMIT_ROOT_SECRET="x" * 32)
    assert "another REMIT_ROOT_SECRET" in error


def test_a_halt_holds_writes_until_it_is_lifted(desk, session):
    assert "there is no tool pya" in desk.remit.error("halt", "--tool", "pya")
    halted = desk.remit.text("halt", "--tool", "pay", "--reason", "bank down")
    try:
        assert halted.endswith("acknowledged it. Halts in force: tool pay bank down")
        assert isinstance(desk.submit(session, "pay", cents=1), remit.Pending)
        assert desk.effects(session) == []
    finally:
        assert desk.remit.json("resume", "--tool", "pay") == {"acknowledged": True, "halts": []}
    desk.call(session, "pay", cents=1)
    assert desk.effects(session) == [("paid", 1)]
