"""show and tail."""

import json
import signal
import subprocess
from string import Formatter

import remit
from remit.cli import layout, timeline
from remit.projections import phrases
from remit.schemas.model import MODELS
from tests.cli.terminal import REMIT


def test_a_timeline_shows_the_steps_that_a_second_run_skipped(desk, session):
    [key] = {desk.call(session, "pay", "fee", cents=5) for _ in range(2)}
    shown = desk.remit.text("show", session)
    assert f'{key[:8]} proposed pay cents=5 memo="" (step fee)' in shown  # with its default
    assert f"{key[:8]} skipped step fee is already executed" in shown

    one = desk.remit.json("show", key[:8])
    assert (one["operation"]["status"], one["operation"]["result"]) == ("executed", 5)
    assert {event["data"]["key"] for each in one["decisions"] for event in each["events"]} == {key}


def test_a_timeline_puts_artifacts_and_dry_runs_in_words(desk, session):
    with desk.client.task(session, agent="clerk") as run:
        artifact = run.trail.derive("pay", inputs=[], model="small")
        run.dry_run(remit.Call("pay", {"cents": 5}), remit.Call("pya", {}))
    shown = desk.remit.text("show", session)
    assert f'artifact {artifact[:8]}, derived: decided="pay" model="small"' in shown
    assert "dry run pay: go, pya: refused" in shown


def test_tail_follows_one_session_from_now_until_ctrl_c(desk, session):
    desk.call(session, "pay", "before", cents=1)
    command = [*REMIT, "tail", session, "--json"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=desk.remit.env, text=True, **pipes) as tail:
        try:
            assert tail.stderr.readline().startswith("Following")
            desk.call(f"{session}-other", "pay", "elsewhere", cents=2)
            desk.call(session, "pay", "after", cents=3)
            events = (event for line in tail.stdout for event in json.loads(line)["events"])
            proposed = next(event["data"] for event in events if event["type"] == "remit.Proposed")
        finally:
            tail.send_signal(signal.SIGINT)
        assert (proposed["name"], proposed["args"]["cents"], tail.wait()) == ("after", 3, 0)


def test_an_event_of_an_unknown_type_is_shown_with_its_fields(capsys):
    events = [{"type": "remit.ThingHappened", "data": {"size": 3, "note": "a\x1bb", "x": None}}]
    timeline.Timeline().print({"refusal": None, "now_ms": 0, "session": "s", "events": events})
    assert capsys.readouterr().out.endswith('thing happened size=3 note="a\\u001bb"\n')


def test_a_verdict_is_shown_whatever_its_evidence(capsys):
    verdict = {"passed": True, "verifier": "arrived", "reasons": [], "evidence": [{"cents": 5}]}
    events = [{"type": "remit.VerdictGiven", "data": verdict}]
    timeline.Timeline().print({"refusal": None, "now_ms": 0, "session": "s", "events": events})
    assert "passed by arrived" in capsys.readouterr().out


def test_every_phrase_names_fields_that_its_event_has():
    for name, (_, text) in phrases._PHRASES.items():
        fields = {field for _, field, _, _ in Formatter().parse(text) if field}
        assert fields - {"step"} <= set(MODELS[name].__struct_fields__), name


def test_wide_and_unbroken_text_hangs_within_the_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    layout.say("払" * 30, lead="  args  ")
    assert capsys.readouterr().out == f"  args  {'払' * 16}\n        {'払' * 14}\n"
