from dataclasses import replace

import msgspec
import pytest

from remit.insight.precedents import Index, Prediction, predict
from remit.insight.runs import Run, Step
from tests.insight.samples import EMAIL, GOAL, LOOK, REFUND, runs

CAREFUL = runs("careful", 6, LOOK, REFUND, EMAIL, outcome="success", time_ms=0)
HASTY = runs("hasty", 6, REFUND, outcome="rollback", time_ms=0)
NEW = Run("new", goal=GOAL, steps=(LOOK, REFUND, EMAIL))


@pytest.fixture
def index():
    with Index() as index:
        index.add(CAREFUL + HASTY)
        yield index


def test_with_no_precedents_it_says_so(index):
    stranger = Run("new", goal="Book a flight", steps=(Step("book"),))
    for prediction in predict(index, stranger), predict(index, NEW, Step("wire_money")):
        assert prediction.summary.startswith("No precedents")
        assert (prediction.success, prediction.confidence.score) == (None, 0)
    with Index() as empty:
        assert predict(empty, NEW).base_rate is None


def test_a_run_fares_like_the_precedents_that_acted_like_it(index):
    careful, hasty = predict(index, NEW), predict(index, replace(NEW, steps=(REFUND,)))
    assert hasty.success < 0.3 < 0.7 < careful.success
    assert (careful.precedents[0].run, careful.precedents[0].similarity) == ("careful0", 1)
    assert hasty.outcomes[0].value == "rollback"
    assert msgspec.json.decode(msgspec.json.encode(careful), type=Prediction) == careful


def test_a_run_so_far_gets_its_likely_next_step(index):
    assert predict(index, NEW.so_far(1)).next_steps[0].value == "refund"
    assert predict(index, NEW.so_far(3)).next_steps[0].value == "(end)"


def test_a_proposed_action_gets_the_entities_and_effects_that_followed_it(index):
    radius = predict(index, NEW.so_far(1), REFUND).blast_radius
    assert [share.value for share in radius.entities] == ["order_id=A1", "to=buyer@example.com"]
    assert [(share.value, set(share.runs)) for share in radius.later_effects] == [
        ("email", {run.id for run in CAREFUL})
    ]


def test_an_action_alone_finds_only_runs_that_took_it(index):
    assert {p.run for p in predict(index, Run(""), EMAIL).precedents} == {r.id for r in CAREFUL}


def test_neither_the_task_id_nor_the_judged_outcome_is_used_even_if_indexed(index):
    expected = predict(index, NEW)
    for outcome in ("success", "failure"):
        told = replace(NEW, outcome=outcome, labels={"task_id": outcome})
        index.add([told])
        assert predict(index, told) == expected


def test_confidence_grows_with_numbers_and_falls_with_age_and_disagreement():
    def confidence(history, now_ms=0):
        with Index() as index:
            index.add(history)
            return predict(index, NEW, now_ms=now_ms).confidence.score

    mixed = CAREFUL[:3] + [replace(run, outcome="failure") for run in CAREFUL[3:]]
    assert confidence(CAREFUL) == pytest.approx(6 / 9, abs=1e-4)
    assert confidence(CAREFUL[:1]) == 0.25
    assert confidence(CAREFUL, now_ms=90 * 86_400_000) == pytest.approx(3 / 9, abs=1e-4)
    assert confidence(mixed) == pytest.approx(6 / 9 / 4, abs=1e-4)


def test_precedents_of_unknown_outcome_give_no_chance_of_success():
    with Index() as index:
        index.add(runs("r", 2, LOOK))
        prediction = predict(index, NEW)
    assert (prediction.summary, prediction.success) == (
        "2 precedents, but no outcome is recorded.",
        None,
    )


def test_an_index_filled_in_sittings_is_the_same_and_adding_twice_adds_nothing(index, tmp_path):
    for history, new in ((CAREFUL, 6), (CAREFUL + HASTY, 6), (HASTY, 0)):
        with Index(tmp_path / "runs.db") as saved:
            assert saved.add(history) == new
    with Index(tmp_path / "runs.db") as saved:
        assert len(saved) == 12
        assert predict(saved, NEW) == predict(index, NEW)


def test_a_later_incident_replaces_the_outcome_and_a_removed_run_leaves_no_trace(index):
    before = predict(index, NEW)
    index.add([replace(CAREFUL[0], id="extra")])
    assert index.add([replace(CAREFUL[0], id="extra", outcome="incident")]) == 0
    assert {s.value: s.runs for s in predict(index, NEW).outcomes}["incident"] == ("extra",)
    index.remove("extra")
    assert predict(index, NEW) == before


def test_the_one_like_run_is_found_under_many_newer_ones():
    with Index() as index:
        index.add([CAREFUL[0], *runs("other", 400, Step("get_order"), goal="Where is my parcel?")])
        reworded = replace(NEW, goal=f"{GOAL} please").so_far(0)
        assert predict(index, reworded).precedents[0].run == "careful0"


def test_another_kind_of_file_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("not an index")
    with pytest.raises(ValueError, match="as an index of runs"):
        Index(path)
    assert path.read_text() == "not an index"


def test_another_order_is_not_faulted_for_needing_other_arguments():
    steps = [Step(step.tool, {"order_id": "B2"}, "other") for step in (LOOK, REFUND, EMAIL)]
    wordy = f"{GOAL}, which arrived late last week with a cracked lid and no cable at all"
    with Index() as index:
        index.add(runs("r", 9, LOOK, REFUND, EMAIL, goal=wordy, outcome="success"))
        prediction = predict(index, Run("new", goal=wordy.replace("A1", "B2"), steps=tuple(steps)))
    assert prediction.success >= prediction.base_rate


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_a_trace_is_not_judged_by_a_copy_of_itself_that_has_a_verdict(index, steps):
    blind = replace(NEW, name="trace-7", imported=True)
    asks = [(blind, None), (blind.so_far(steps), None), (blind.so_far(steps), EMAIL)]
    expected = [predict(index, *ask) for ask in asks]
    index.add([replace(blind, id="with its verdict", outcome="failure")])
    assert [predict(index, *ask) for ask in asks] == expected


def test_another_try_under_the_same_name_is_a_precedent():
    with Index() as index:
        index.add([replace(HASTY[0], name="kettle", imported=True)])
        again = replace(NEW, name="kettle", imported=True)
        assert [it.run for it in predict(index, again).precedents] == ["hasty0"]


def test_a_tool_known_to_read_is_no_effect_even_where_a_trace_does_not_say():
    with Index() as index:
        index.add(runs("r", 2, Step("get_order"), Step("refund")))
        radius = predict(index, NEW.so_far(0), reads={"get_order"}).blast_radius
    assert [share.value for share in radius.later_effects] == ["refund"]
