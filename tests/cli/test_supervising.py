"""inbox, approve, reject, resolve and undo. Effects are counted at the receiver."""

import os
import subprocess

import pytest

import remit
from tests.cli.terminal import REMIT

HOSTILE = "\x1b[2J\r[bold]fine[/bold]\n  cents     1\u202e"


def on_a_terminal(desk, *words, meanwhile=lambda: None, answer=b"y\n"):
    """Run a verb on a pseudo-terminal, and answer its question. Give its status and its screen."""
    ours, theirs = os.openpty()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*REMIT, *words], env=desk.remit.env, **pipes) as process:
        os.close(theirs)
        screen = b""
        while b"[y/N]" not in screen:
            screen += os.read(ours, 4096)
        meanwhile()
        os.write(ours, answer)
        process.wait()
        screen += os.read(ours, 4096)
    os.close(ours)
    return process.returncode, screen.decode()


def test_the_inbox_shows_an_agents_words_inertly_and_a_rejection_reaches_it(desk, session):
    held = desk.submit(session, "pay", cents=500, memo=HOSTILE)
    inbox = desk.remit.text("inbox")
    assert f"{held.key[:8]} pay is pending session {session}" in inbox
    assert r'cents=500 memo="\u001b[2J\r[bold]fine[/bold]\n cents 1\u202e"' in inbox
    assert f"binding {held.binding}" in inbox

    assert "is rejected: too much" in desk.remit("reject", held.key[:6], "--reason", "too much")
    with pytest.raises(remit.Denied, match="too much"):
        desk.call(session, "pay", cents=500, memo=HOSTILE)
    assert desk.effects(session) == []


def test_only_the_edited_amount_is_paid(desk, session):
    held = desk.submit(session, "pay", cents=500)
    approve = ["approve", held.key[:8].upper(), "--binding", held.binding]
    assert "Names: cents, memo" in desk.remit.error(*approve, "--set", "cent=50")

    approved = desk.remit.json(*approve, "--set", "cents=50", "--set", "memo=007", "--as", "sam")
    assert approved["args"] == {"cents": 50, "memo": "007"}
    assert approved["edited_by"] == "human:sam"
    desk.call(session, "pay", cents=500)
    assert desk.effects(session) == [("paid", 50)]


def test_nothing_unseen_is_approved(desk, session):
    held = desk.submit(session, "pay", cents=500)
    assert "--binding" in desk.remit.error("approve", held.key)
    assert "changed_since_shown" in desk.remit.error("approve", held.key, "--binding", "0" * 16)
    assert isinstance(desk.submit(session, "pay", cents=500), remit.Pending)

    status, screen = on_a_terminal(desk, "approve", held.key[:8])
    assert (status, "cents=500" in screen) == (0, True)
    desk.call(session, "pay", cents=500)
    assert desk.effects(session) == [("paid", 500)]


def test_a_change_while_the_question_is_on_screen_voids_the_yes(desk, session):
    held = desk.submit(session, "pay", cents=500, memo="audited")

    def edit():
        edited = {"cents": 900, "memo": "audited"}
        desk.client.human("kim").approve(session, held.key, held.binding, args=edited)

    status, screen = on_a_terminal(desk, "approve", held.key, meanwhile=edit)
    assert (status, "changed_since_shown" in screen) == (1, True)
    assert desk.effects(session) == []


def test_a_write_that_happened_is_not_sent_again(desk, session):
    with pytest.raises(remit.Ambiguous) as doubt:
        desk.call(session, "mail")
    desk.remit("resolve", doubt.value.key[:8], "--happened", "--result", "by hand")
    assert desk.submit(session, "mail").result == "by hand"
    assert desk.effects(session) == []


def test_a_write_that_did_not_happen_is_sent_again_once_it_cannot_land(desk, session):
    with pytest.raises(remit.Ambiguous) as doubt:
        desk.call(session, "mail")
    resolve = [*REMIT, "resolve", doubt.value.key[:8], "--did-not-happen"]
    while (result := desk.remit.run(*resolve)).returncode:
        assert "may_still_land" in result.stderr
    desk.call(session, "mail")
    assert desk.effects(session) == [("mailed", 0)]


def test_a_stopped_task_waits_in_the_inbox_for_its_answer(desk, session):
    def ask():
        with desk.client.task(session, agent="clerk") as run:
            return run.escalate("Which account?")

    with pytest.raises(remit.RemitError, match="is stopped"):
        ask()
    [item] = [it for it in desk.remit.json("inbox")["items"] if it["session"] == session]
    assert 'detail "Which account?"' in desk.remit.text("show", item["key"][:8])
    desk.remit("resolve", item["key"][:8], "--extend", "--note", "The second.")
    assert ask() == "The second."
    assert session not in desk.remit("inbox")


def test_a_task_is_undone_last_write_first_and_only_once(desk, session):
    keys = [desk.call(session, "pay", f"step-{cents}", cents=cents) for cents in (1, 2, 3)]
    assert f"pay.undo ({session}) is executed" in desk.remit.text("undo", keys[1][:8])
    assert len(desk.remit.json("undo", session, "--task")["undos"]) == 2
    assert desk.effects(session)[3:] == [("taken back", 2), ("taken back", 3), ("taken back", 1)]


def test_an_undo_that_fails_says_what_still_stands(desk, session):
    key = desk.call(session, "pay", cents=1, memo="final")
    result = desk.remit.run(*REMIT, "undo", key)
    assert result.returncode == 1
    assert f"Not undone:\n  {key[:8]}  pay  step step" in result.stdout
