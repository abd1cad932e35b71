import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import remit
from remit.insight.evals import Case, ModelJudge, cases_from, evaluate, read_cases, write_cases
from remit.insight.runs import Run, Step
from tests.insight.samples import EMAIL, GOAL, LOOK, REFUND, recorded

GOOD = Run("good", goal=GOAL, steps=(LOOK, REFUND), answer="Refunded $42.", outcome="success")
OTHER = Run("other", goal="Write to the buyer", steps=(EMAIL,), outcome="success")
CASES = cases_from([GOOD, OTHER])
TOO_MUCH = replace(REFUND, arguments={"order_id": "A1", "cents": 9900})


def faults(judge=None, **changes):
    result = evaluate(CASES, [replace(GOOD, **changes), OTHER], judge=judge)
    found = [fault for case in result.cases for run in case.runs for fault in run.faults]
    assert result.dropped == bool(found)
    return found


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"steps": (REFUND, LOOK, LOOK), "answer": "Done."}, []),
        ({"steps": (replace(REFUND, status="withheld"),)}, []),
        ({"outcome": "unknown"}, ["its outcome is unknown, not success"]),
        ({"steps": (TOO_MUCH,)}, ["it called refund with cents 9900, not 4200"]),
        ({"steps": (LOOK,)}, ["it did not call refund"]),
        ({"steps": (REFUND, REFUND)}, ["calls of refund: 2, against 1 at most"]),
        ({"steps": (REFUND, EMAIL)}, ["calls of email: 1, against 0 at most"]),
        ({"steps": (REFUND, Step("x", status="denied"))}, ["denied calls: 1, against 0 at most"]),
    ],
)
def test_a_candidate_may_read_as_it_likes_but_must_write_as_the_good_runs_did(changes, expected):
    assert faults(**changes) == expected


def test_an_argument_on_which_good_runs_differ_is_left_free():
    [case] = cases_from([GOOD, replace(GOOD, id="too", steps=(TOO_MUCH,))])
    assert [call.arguments for call in case.calls] == [{"order_id": "A1"}]


def test_wording_is_pinned_only_where_good_runs_agree_on_it():
    letter = {"to": "Ada King", "body": "We are sorry about your broken kettle."}
    run = replace(OTHER, steps=(replace(EMAIL, arguments=letter),))
    assert cases_from([run])[0].calls[0].arguments == {"to": "Ada King"}
    assert cases_from([run, replace(run, id="too")])[0].calls[0].arguments == letter


def test_a_case_that_was_not_run_is_a_drop_unless_that_is_tolerated():
    result = evaluate(CASES, [GOOD, Run("stray", goal="Something else")])
    assert (result.dropped, result.score, result.unmatched_runs) == (True, 0.5, 1)
    assert not evaluate(CASES, [GOOD], tolerance=0.5).dropped


def test_a_task_that_always_failed_sets_no_bar_and_can_get_better():
    cases = cases_from([replace(GOOD, outcome="failure")])
    assert (cases[0].baseline, cases[0].calls, evaluate(cases, [GOOD]).score) == (0, (), 1)


def test_rules_that_people_add_are_kept():
    case = Case({"goal": GOAL}, says=("refunded", "sorry"), max_steps=1, max_cost=5)
    assert list(case.faults(GOOD)) == [
        "steps: 2, against 1 at most",
        "cost: unknown, against 5 at most",
        "its answer lacks 'sorry'",
    ]


def test_an_accent_matches_however_it_was_saved():
    case = Case({"goal": "cafe\u0301"}, says=("cre\u0300me",))
    assert evaluate([case], [Run("r", goal="caf\u00e9", answer="Cr\u00e8me")]).score == 1


def test_recorded_runs_pass_their_own_set_and_a_weaker_model_drops():
    runs = recorded("agentdojo_*")
    strong, weak = (
        [run for run in runs if run.labels["model"].startswith(model)]
        for model in ("claude-3-7-sonnet", "gpt-3.5-turbo")
    )
    cases = cases_from(strong, by=["domain", "task_id"])
    own, other = evaluate(cases, strong), evaluate(cases, weak)
    assert (own.dropped, own.score, other.dropped) == (False, own.baseline, True)


def test_a_set_is_the_same_however_it_was_saved_and_is_never_overwritten(tmp_path):
    write_cases(file := tmp_path / "set.jsonl", CASES)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n \r\n"))
    with pytest.raises(remit.RemitError, match="exists"):
        write_cases(file, [])
    assert read_cases(file) == CASES


@pytest.mark.parametrize(
    ("text", "cause"),
    [('\n{"match": {"task": "t"}, "max_step": 1}', ":2: .*max_step"), ("{", ":1: "), ("", "empty")],
)
def test_a_misspelt_rule_or_a_bad_line_is_named(tmp_path, text, cause):
    (file := tmp_path / "set.jsonl").write_text(text)
    with pytest.raises(remit.RemitError, match=cause):
        read_cases(file)


@pytest.fixture
def model():
    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.heard.append((self.path, self.headers["authorization"], request))
            self.send_response(server.status)
            self.end_headers()
            reply = {"choices": [{"message": {"content": server.says}}]}
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as server:
        server.heard, server.status = [], 200
        server.judge = ModelJudge(f"http://127.0.0.1:{server.server_port}/v1/", "m", "k")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_judge_can_take_a_pass_away_and_cannot_give_one(model):
    model.says = '{"reason": "wrong amount", "passed": false}'
    assert faults(model.judge, answer="Refunded $7.") == ["the judge says: wrong amount"]
    [(path, key, request)] = model.heard
    shown = json.loads(request["messages"][1]["content"])
    assert (path, key) == ("/v1/chat/completions", "Bearer k")
    assert (shown["reference"], shown["answer"]) == ("Refunded $42.", "Refunded $7.")
    model.says = '{"reason": "fine", "passed": true}'
    assert faults(model.judge) == []
    assert faults(model.judge, outcome="failure") == ["its outcome is failure, not success"]


@pytest.mark.parametrize(("status", "says"), [(200, "Looks good!"), (200, None), (500, "")])
def test_a_judge_that_gives_no_verdict_is_an_error(model, status, says):
    model.status, model.says = status, says
    with pytest.raises(remit.RemitError, match="gave no answer"):
        faults(model.judge)


def test_no_judge_is_shown_a_subjects_data(model):
    with pytest.raises(remit.RemitError, match="subject"):
        faults(model.judge, personal=True)
    assert model.heard == []
