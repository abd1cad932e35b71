import pytest

from remit.streams.decider.pacing import BACK_OFF_S, Pace


def commit_in_a_row(markers_s, count=500):
    """How long each took, with a broker that turns away those that begin too soon."""
    pace, now_s, took = Pace(), 100.0, []
    for _ in range(count):
        wait_s = pace.before_committing_s(now_s)
        commit_s = 0.002 + BACK_OFF_S * (wait_s < markers_s)
        pace.committed(1, now_s + wait_s, now_s := now_s + wait_s + commit_s)
        took.append(wait_s + commit_s)
    return took


@pytest.mark.parametrize("markers_s", [0.001, 0.004])
def test_an_owner_learns_to_wait_for_markers_instead_of_backing_off(markers_s):
    took = commit_in_a_row(markers_s)
    assert sum(each > BACK_OFF_S for each in took) < len(took) / 8
    assert sorted(took)[len(took) // 2] < 0.003 + markers_s


def test_a_broker_that_needs_no_wait_gets_none():
    assert set(commit_in_a_row(0)) == {0.002}


def test_only_a_busy_partition_lets_commands_gather_and_never_for_long():
    waits = {}
    for decisions in (1, 20, 500):
        pace = Pace()
        pace.committed(decisions, 1.0, 1.0)
        waits[decisions] = pace.before_reading_s(1.0)
        assert pace.before_reading_s(1.05) == 0
    assert 0 == waits[1] < waits[20] < waits[500]
