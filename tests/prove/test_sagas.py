import pytest

from remit.apps.prove.promises import proofs
from tests.prove.support import desk, prover_of

UNDOS = 'permit (principal, action in Action::"undos", resource);'


@pytest.mark.parametrize(("mark", "finding"), [("", "proved"), ("@unattended ", "broken")])
def test_a_promise_covers_the_undos_that_an_agent_can_cause(tmp_path, mark, finding):
    app = desk(tmp_path, mark + UNDOS)

    @app.tools["refund"].undo
    async def charge_again(order_id: str, cents: int) -> None: ...

    never = "principal is Agent && context.approvals.isEmpty()"
    app.promise("No agent undoes alone", of="undos", never=never)
    assert [it.finding for it in proofs(prover_of(app.manifest()))] == [finding]
