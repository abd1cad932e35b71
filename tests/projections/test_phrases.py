import pytest

from remit.projections.phrases import Narrator


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        (None, "has been told of this call"),
        ({"count": 0, "sum": "0", "in_flight": 0}, "has no other calls"),
        ({"count": 1, "sum": "7.5", "in_flight": 1}, "has 1 other call, 1 in flight, sum 7.5"),
    ],
)
def test_a_timeline_says_in_words_what_a_past_answered(figures, text):
    event = {"type": "remit.PastAnswered", "data": {"key": "k", "figures": figures}}
    entry = {"refusal": None, "events": [event]}
    assert list(Narrator(everything=True).lines(entry)) == [("k", "past", text)]
    assert bool(list(Narrator().lines(entry))) == bool(figures)
