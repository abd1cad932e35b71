import pytest

from tests.chaos.bank import BOUNCES, CALLBACKS
from tests.chaos.faults import FAULTS
from tests.chaos.receiver import MISCHIEF
from tests.chaos.run import run


@pytest.mark.timeout(600)
async def test_through_one_fault_of_every_kind_each_write_lands_once(tmp_path):
    result = await run(tmp_path, route="both", seed=1, writes=400, rounds=1)
    assert result.has_held, result
    assert len(result.faults) == len([*FAULTS, *MISCHIEF, *CALLBACKS, BOUNCES])
    assert all(row["writes"] == 80 and row["in doubt"] for row in result.rows.values())
    for path in ("direct command", "command by the topic", "callback recorded"):
        assert result.paths[path]
    assert result.paths["write that waited"]
